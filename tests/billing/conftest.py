from functools import partial

import pytest

from lanemeter.sinks.ledger import Ledger


@pytest.fixture
def ledger(clickhouse_url, database):
    with Ledger(clickhouse_url, database) as opened:
        yield opened


@pytest.fixture
def run(cli, clickhouse_url, database):
    """The command line, on the same ledger."""
    return partial(cli, env={"LANEMETER_CLICKHOUSE": clickhouse_url, "LANEMETER_DATABASE": database})
