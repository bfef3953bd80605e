"""The shared servers as containers, for machines where a Docker engine answers."""

from contextlib import closing, contextmanager
from functools import cache

from tests.support import kafka
from tests.support.waiting import free_port


@cache
def docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


class KafkaContainer:
    """Apache's own image. The class of this name in testcontainers needs Confluent's start scripts."""

    def __enter__(self):
        from testcontainers.core.container import DockerContainer
        from testcontainers.core.wait_strategies import LogMessageWaitStrategy

        container = DockerContainer(f"apache/kafka:{kafka.VERSION}")
        # A broker must know its outside address before it starts, so Docker cannot choose the port.
        port = free_port()
        self.servers = f"{container.get_docker_client().host()}:{port}"
        properties = kafka.SINGLE_NODE | {
            "controller.quorum.voters": "1@localhost:9093",
            "listeners": "OUTSIDE://:9092,CONTROLLER://:9093,INSIDE://:9094",
            "advertised.listeners": f"OUTSIDE://{self.servers},INSIDE://localhost:9094",
            "listener.security.protocol.map": "OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT",
            "inter.broker.listener.name": "INSIDE",
        }
        for name, value in properties.items():
            container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", str(value))
        container.with_bind_ports(9092, port)
        container.waiting_for(LogMessageWaitStrategy(kafka.Broker.READY).with_startup_timeout(180))
        self._container = container.__enter__()
        return self

    def __exit__(self, *_):
        self._container.stop()


@contextmanager
def clickhouse_container():
    """Yield the server's URL, with its user and password."""
    from testcontainers.community.clickhouse import ClickHouseContainer

    with ClickHouseContainer(
        "clickhouse/clickhouse-server:26.12", username="test", password="test"
    ) as server:
        yield f"http://test:test@{server.get_container_host_ip()}:{server.get_exposed_port(8123)}"
