"""Bring the ledger's tables up to this release."""

import re
import time
from importlib.resources import files

from lanemeter.sinks.connection import Connection
from lanemeter.sinks.errors import LedgerError

_HISTORY = """CREATE TABLE IF NOT EXISTS migrations (number UInt32, applied DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number"""
_ATTEMPTS = 5


def migrations() -> dict[int, list[str]]:
    """The statements of each file in migrations/, by the number that its name starts with."""
    found: dict[int, list[str]] = {}
    for file in sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda file: file.name):
        number = int(file.name.partition("_")[0])
        if number in found:
            raise ValueError(f"two migrations are numbered {number}")
        sql = re.sub(r"(?m)^\s*--.*\n", "", file.read_text("utf-8"))
        found[number] = [statement.strip() for statement in sql.split(";\n") if statement.strip()]
    return found


def schema_number(connection: Connection) -> int:
    """The last migration that was applied. Raises when a later release has applied one of its own."""
    number = int(connection.query("SELECT max(number) FROM migrations", None, "TSV"))
    if number > max(migrations()):
        raise LedgerError(f"the ledger has schema {number}, newer than this release of lanemeter: upgrade it")
    return number


def migrate(server: Connection, connection: Connection, database: str) -> list[int]:
    """Apply what is missing and return its numbers. An up-to-date ledger is only read."""
    exists = "SELECT count() FROM system.tables WHERE database = {database:String} AND name = 'migrations'"
    is_set_up = int(server.query(exists, {"database": database}, "TSV"))
    current = schema_number(connection) if is_set_up else 0
    if not is_set_up:
        _create(server, f"CREATE DATABASE IF NOT EXISTS `{database}`")
        _create(connection, _HISTORY)
    missing = {number: statements for number, statements in migrations().items() if number > current}
    for number, statements in missing.items():
        for statement in statements:
            _create(connection, statement)
        connection.insert("migrations", ["number"], b"[%d]" % number)
    return list(missing)


def _create(connection: Connection, statement: str) -> None:
    """Another process may be half-way through the same statement."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            connection.query(statement, None, None)
            return
        except LedgerError as error:
            if error.permanent or attempt == _ATTEMPTS:
                raise
            time.sleep(0.1 * attempt)
