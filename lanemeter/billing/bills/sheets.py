"""CSV files, also as spreadsheets save them: any delimiter, titles above the header, a total below."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import IO, Any

from lanemeter.billing.bills.bill import BillError
from lanemeter.billing.bills.rows import Habits, Row
from lanemeter.billing.bills.spellings import COMMA, POINT, SURE, number_readings, time_readings

Opener = Callable[[], IO[bytes]]

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_LONGEST_HEADER = 20_000
_REMARK = re.compile(r"# .*|(grand |sub)?totals?:?|sum(me)?:?|gesamt:?|合计|总计", re.I)


def column_name(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


class Sheet(Habits):
    """A file in the first of the layouts whose columns its header has."""

    def __init__(self, name: str, opener: Opener, layouts: Mapping[str, Sequence[str]]) -> None:
        self.name, self._opener = name, opener
        self.layout, self._skipped, self._delimiter, self._columns = self._find_header(layouts)
        self._key = self._columns.index(layouts[self.layout][0])  # a date or an id, which all data has
        self._habits: dict[str, set[str]] = {}
        for column, times in Counter(filter(None, self._columns)).items():
            if times > 1:
                raise BillError(f"{name} has two columns named `{column}`")

    def __iter__(self) -> Iterator[Row]:
        columns = self._columns
        with self._open() as file:
            reader = csv.reader(
                islice(file, self._skipped, None), delimiter=self._delimiter, skipinitialspace=True
            )
            try:
                for cells in reader:
                    if self._is_no_data(cells):
                        continue
                    place = f"{self.name}, line {self._skipped + reader.line_num}"
                    if any(map(str.strip, cells[len(columns) :])):
                        raise BillError(
                            f"{place} has more cells than the header: put quotes around a value "
                            f"that holds `{self._delimiter}`"
                        )
                    yield Row(place, dict(zip(columns, cells, strict=False)), self)
            except csv.Error as error:
                raise BillError(f"{self.name}, line {self._skipped + reader.line_num}: {error}") from None

    def _is_no_data(self, cells: list[str]) -> bool:
        """An empty row, a total, a comment, or the header again where files were joined."""
        key = cells[self._key].strip() if self._key < len(cells) else ""
        if key[-1:].isdigit() and key[0] != "#":
            return False
        first = next((cell for cell in map(str.strip, cells) if cell), "")
        is_header = column_name(key) == self._columns[self._key]
        return is_header or not first or (key in ("", first) and bool(_REMARK.fullmatch(first)))

    def decimal_mark(self, column: str, is_count: bool) -> str | None:
        if marks := self._shown(column, number_readings):
            return next(iter(marks)) if len(marks) == 1 else None
        if is_count:  # `1,234` in a column of counts has no decimals
            return self._ungrouping(column)
        written = self._ungrouping(column)
        return POINT if self._delimiter == "," and written == COMMA else None

    def date_order(self, column: str) -> str | None:
        orders = self._shown(column, time_readings)
        return next(iter(orders)) if len(orders) == 1 else None

    def _shown(self, column: str, readings: Callable[[str], dict[str, Any]]) -> set[str]:
        """The habits that the column's unambiguous values show."""
        if column not in self._habits:
            ways = (list(readings(row.text(column))) for row in self)
            self._habits[column] = {way[0] for way in ways if len(way) == 1} - {SURE}
        return self._habits[column]

    def _ungrouping(self, column: str) -> str:
        """The mark that the column does not use."""
        key = f"{column} marks"
        if key not in self._habits:
            self._habits[key] = {mark for row in self for mark in (POINT, COMMA) if mark in row.text(column)}
        return POINT if COMMA in self._habits[key] else COMMA

    def _open(self) -> IO[str]:
        return io.TextIOWrapper(self._opener(), "utf-8-sig", errors="replace", newline="")

    def _find_header(self, layouts: Mapping[str, Sequence[str]]) -> tuple[str, int, str, list[str]]:
        nearest: tuple[float, str, list[str]] = (0.49, "", [])
        with self._open() as file:
            for number in range(1, _TITLE_LINES + 1):
                line = file.readline(_LONGEST_HEADER)
                if "\0" in line:
                    raise BillError(f"{self.name} is not UTF-8 text: save it as CSV in UTF-8")
                for delimiter in _DELIMITERS:
                    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                    columns = list(map(column_name, cells))
                    for layout, needed in layouts.items():
                        missing = [column for column in needed if column not in columns]
                        if not missing:
                            return layout, number, delimiter, columns
                        nearest = max(nearest, (1 - len(missing) / len(needed), layout, missing))
        _, layout, missing = nearest
        if layout:
            raise BillError(f"{self.name} looks like {layout}, but has no column `{'`, `'.join(missing)}`")
        raise BillError(
            f"{self.name} has no header that lanemeter knows: it reads OpenAI's, Anthropic's, DeepSeek's "
            "and OpenRouter's exports, and CSV with the columns date, model, cost and currency"
        )
