import re

import httpx
import pytest

from tests.support.events import CASE_CONFIG


@pytest.fixture
def serve(cli):
    """Starts `lanemeter serve` with these options and gives a client for it."""
    clients = []

    def start(*options, env=None):
        process = cli.start("serve", "--port", "0", "--config", CASE_CONFIG, *options, env=env)
        process.wait_for("Listening")
        url = re.search(r"http://[\d.:]+", process.output())[0]
        clients.append(httpx.Client(base_url=url, timeout=60, trust_env=False))
        clients[-1].process = process
        return clients[-1]

    yield start
    for client in clients:
        client.close()
