# From the repository's root: docker build -f deploy/Dockerfile -t lanemeter .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md constraints.txt ./
COPY lanemeter lanemeter
RUN python -m venv /opt/lanemeter \
    && /opt/lanemeter/bin/pip install --no-cache-dir --constraint constraints.txt ".[server]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-log-init --no-create-home lanemeter
COPY --from=build /opt/lanemeter /opt/lanemeter
# A ledger in the working folder would vanish with the container, so every command must be told where one is.
ENV PATH=/opt/lanemeter/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    LANEMETER_REQUIRE_CLICKHOUSE=1 \
    LANEMETER_HOST=0.0.0.0 \
    LANEMETER_METRICS_HOST=0.0.0.0
# Mount the folder that holds lanemeter.toml here.
WORKDIR /etc/lanemeter
USER 10001
EXPOSE 8321
ENTRYPOINT ["lanemeter"]
CMD ["--help"]
