from contextlib import closing

import pytest

from lanemeter.sinks.ledger import Ledger
from tests.conftest import fresh_name
from tests.support.books import Books, traffic
from tests.support.cli import Cli


@pytest.fixture
def books(cli, tmp_path, clickhouse_url, database):
    return Books(cli, tmp_path, clickhouse_url, database)


@pytest.fixture
def ledger(books):
    with Ledger(books.url, books.database) as ledger:
        yield ledger


@pytest.fixture(scope="package")
def filled(tmp_path_factory, clickhouse_url):
    """Books that tests only read, with their `uses`."""
    folder = tmp_path_factory.mktemp("filled")
    with closing(Cli(folder, folder)) as cli:
        books = Books(cli, folder, clickhouse_url, fresh_name())
        events, books.uses = traffic(600)
        books.ingested = books.ingest(events)
        yield books
