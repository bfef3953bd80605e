"""What a replay changes, added up by group and currency."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from operator import attrgetter

from lanemeter.schemas.call import Call, Part, parts_of
from lanemeter.schemas.codec import Json
from lanemeter.schemas.money import EXACT

GROUPS = ("tenant", "route", "model", "user", "gateway", "run_id", "id", "day", "month", "label:KEY")
_COUNTS = ("unpriced", "uncached_input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_SIDES = ("before", "after")
COLUMNS = (
    "currency",
    "calls",
    "cost_before",
    "cost_after",
    "difference",
    *(f"{count}_{side}" for count in _COUNTS for side in _SIDES),
)


def is_group(name: str) -> bool:
    return name in GROUPS or name.startswith("label:")


def _reader(name: str) -> Callable[[Call], str]:
    if name.startswith("label:"):
        return lambda call: call.labels.get(name.removeprefix("label:"), "")
    if name in ("day", "month"):
        return lambda call: call.time.isoformat()[: 10 if name == "day" else 7]
    return attrgetter(name)


@dataclass(slots=True)
class _Line:
    calls: int = 0
    costs: list[Decimal | None] = field(default_factory=lambda: [None, None])  # before and after
    counts: list[int] = field(default_factory=lambda: [0] * 2 * len(_COUNTS))  # before and after, in turn

    def add_cost(self, side: int, cost: Decimal | None) -> None:
        if cost is not None:
            self.costs[side] = EXACT.add(self.costs[side] or 0, cost)

    def add(self, side: int, part: Call | Part) -> None:
        self.add_cost(side, part.cost)
        counts = self.counts
        counts[side] += part.cost is None
        counts[side + 2] += part.uncached_input_tokens
        counts[side + 4] += part.cache_read_tokens
        counts[side + 6] += part.cache_write_tokens
        counts[side + 8] += part.output_tokens


@dataclass
class Differences:
    by: Sequence[str]
    quarter_hours: set[int] = field(
        default_factory=set
    )  # those with a change, by their start in Unix seconds
    _lines: dict[tuple[str, ...], _Line] = field(default_factory=dict)

    def add(self, pairs: Sequence[tuple[Call | None, Call]]) -> None:
        """A call whose group changes leaves one line and enters another. An excluded one only leaves."""
        readers = [_reader(name) for name in self.by]
        model_at = self.by.index("model") if "model" in self.by else None
        for before, after in pairs:
            self.quarter_hours.add(int(after.time.timestamp()) // 900 * 900)
            counted: _Line | None = None
            either_currency = after.currency or (before.currency if before else "")
            for side, call in enumerate((before, after)):
                if call is None or call.excluded:
                    continue
                key = [read(call) for read in readers]
                key.append(either_currency if call.cost is None else call.currency)
                for part in (call,) if model_at is None else parts_of(call):
                    if model_at is not None:
                        key[model_at] = part.model
                    line = self._line(tuple(key))
                    line.add(side, part)
                    line.calls += line is not counted
                    counted = line

    def _line(self, key: tuple[str, ...]) -> _Line:
        return self._lines.get(key) or self._lines.setdefault(key, _Line())

    def extend(self, other: "Differences") -> None:
        self.quarter_hours |= other.quarter_hours
        for key, theirs in other._lines.items():
            line = self._line(key)
            line.calls += theirs.calls
            line.counts = [a + b for a, b in zip(line.counts, theirs.counts, strict=True)]
            for side, cost in enumerate(theirs.costs):
                line.add_cost(side, cost)

    def rows(self) -> list[Json]:
        """Within each currency, the largest difference first."""
        rows = []
        for key, line in sorted(self._lines.items()):
            before, after = line.costs
            difference = None if before is None and after is None else EXACT.subtract(after or 0, before or 0)
            values = (*key, line.calls, before, after, difference, *line.counts)
            rows.append(dict(zip((*self.by, *COLUMNS), values, strict=True)))
        return sorted(rows, key=lambda row: (row["currency"], -abs(row["difference"] or 0)))
