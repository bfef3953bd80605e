"""Calls as Parquet or CSV. ClickHouse encodes them a slice of time at a time, so memory stays flat."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from math import ceil
from typing import IO

from lanemeter.sinks.ledger import Ledger
from lanemeter.sinks.selection import Parameters, Selection

SLICE_CALLS = 200_000
_MINUTE = timedelta(minutes=1)
# As for any CSV that lanemeter writes: what a spreadsheet would run as a formula gets an apostrophe first.
_AS_TEXT = r"if(match({0}, '^(\\s*[-=+@]|[\\t\\r\\n])'), concat('''', {0}), {0})"
_CSV_SETTINGS = """SETTINGS format_csv_null_representation = '', output_format_json_quote_decimals = 1,
    output_format_json_named_tuples_as_objects = 1"""


class Calls:
    """The selected rows of `calls` that meet a condition, with any further columns."""

    def __init__(
        self,
        ledger: Ledger,
        selection: Selection,
        condition: str = "true",
        more: dict[str, str] | None = None,
    ) -> None:
        self._ledger, self._selection, self._condition, self._more = ledger, selection, condition, more or {}
        parameters = Parameters()
        minutes = ledger.select(
            f"""SELECT toStartOfMinute(time) AS minute, count() AS calls FROM calls
            WHERE {selection.where(parameters)} AND ({condition}) GROUP BY minute ORDER BY minute""",
            **parameters,
        )
        self._slices: list[tuple[datetime, datetime, int]] = []
        for row in minutes:
            start, count = row["minute"], row["calls"]
            if self._slices and self._slices[-1][2] + count <= SLICE_CALLS:
                start, _, earlier = self._slices.pop()
                count += earlier
            self._slices.append((start, row["minute"] + _MINUTE, count))
        self.count = sum(count for _, _, count in self._slices)

    def write_parquet(self, file: IO[bytes], advance: Callable[[int], None]) -> None:
        import pyarrow
        import pyarrow.parquet

        def table(sql: str, parameters: Parameters) -> pyarrow.Table:
            sql += " SETTINGS output_format_arrow_string_as_string = 1"
            return pyarrow.ipc.open_stream(self._ledger.raw(sql, "ArrowStream", **parameters)).read_all()

        schema = table(f"SELECT * FROM ({self._source('false')})", Parameters()).schema
        with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            for source, parameters in self._sources(advance):
                writer.write_table(table(f"SELECT * FROM ({source})", parameters))

    def write_csv(self, file: IO[bytes], advance: Callable[[int], None]) -> None:
        """Maps and lists become JSON, and an unknown cost an empty cell."""
        types = {
            row["name"]: row["type"] for row in self._ledger.select(f"DESCRIBE ({self._source('false')})")
        }
        file.write(",".join(types).encode() + b"\n")
        cells = ", ".join(
            f"toJSONString(`{name}`)"
            if kind.startswith(("Map", "Array"))
            else (_AS_TEXT if "String" in kind else "{0}").format(f"`{name}`")
            for name, kind in types.items()
        )
        for source, parameters in self._sources(advance):
            file.write(
                self._ledger.raw(f"SELECT {cells} FROM ({source}) {_CSV_SETTINGS}", "CSV", **parameters)
            )

    def _source(self, where: str) -> str:
        more = "".join(f", {sql} AS {name}" for name, sql in self._more.items())
        return f"SELECT *{more} FROM calls WHERE {where} AND ({self._condition}) ORDER BY time, id"

    def _sources(self, advance: Callable[[int], None]) -> Iterator[tuple[str, Parameters]]:
        selection = self._selection
        for start, end, count in self._slices:
            since, until = max(start, selection.since or start), min(end, selection.until or end)
            shares = ceil(count / SLICE_CALLS)  # more than one only where a single minute has that many calls
            for share in range(shares):
                parameters = Parameters()
                where = replace(selection, since=since, until=until).where(parameters)
                yield (
                    self._source(f"{where} AND cityHash64(id) % {shares} = {share}" if shares > 1 else where),
                    parameters,
                )
            advance(count)
