import pytest

from tests.support.pipeline import Pipeline


@pytest.fixture
def pipeline(cli, tmp_path, kafka, clickhouse_url, database):
    return Pipeline(cli, tmp_path, kafka, clickhouse_url, database)


@pytest.fixture
def faulty(pipeline, clickhouse_front):
    """A pipeline with a topic, whose ClickHouse is `clickhouse_front`."""
    pipeline.clickhouse = clickhouse_front.url
    pipeline.create()
    return pipeline
