"""Results go to standard output, and messages and progress to standard error. Users' text stays text."""

import csv
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any

import msgspec

from lanemeter.schemas.codec import Json
from lanemeter.schemas.money import exact

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r\n]")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(exact(value))) + b"\n")


def print_csv(columns: Sequence[str], rows: Sequence[Json]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(csv_cell, columns))
    writer.writerows([csv_cell(row[column]) for column in columns] for row in rows)


def csv_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe first."""
    if isinstance(value, str):
        return "'" + value if _FORMULA.match(value) else value
    return value.isoformat() if isinstance(value, datetime) else exact(value)


def print_table(columns: Sequence[str], rows: Sequence[Json]) -> None:
    """Never cut or wrapped, so that no digit is lost in a narrow terminal."""
    from rich.cells import cell_len

    numeric = [any(isinstance(row[column], int | Decimal) for row in rows) for column in columns]
    lines = [
        [printable(c.replace("_", " ")) for c in columns],
        *([_cell(r[c]) for c in columns] for r in rows),
    ]
    widths = [max(cell_len(line[index]) for line in lines) for index in range(len(columns))]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        padding = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (pad + c if right else c + pad for c, pad, right in zip(line, padding, numeric, strict=True))
        print("  ".join(cells).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "" if value is None else f"{value:,}" if type(value) is int else printable(str(exact(value)))


def print_rows(columns: Sequence[str], rows: Sequence[Json], fmt: Format) -> None:
    if fmt is Format.JSON:
        print_json([{column: row[column] for column in columns} for row in rows])
    else:
        (print_csv if fmt is Format.CSV else print_table)(columns, rows)


@contextmanager
def progress(title: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """A bar with rate and time left, on a terminal. Yields the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = (title, BarColumn(), TaskProgressColumn(), "{task.fields[rate]}", TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, rate="")
        scale = 1e6 if unit == "MB" else 1

        def advance(amount: int) -> None:
            bar.update(task, advance=amount, rate=f"{(bar.tasks[0].speed or 0) / scale:,.0f} {unit}/s")

        yield advance
