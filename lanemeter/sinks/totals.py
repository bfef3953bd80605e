"""Spend, grouped any way. Every report, page and budget gets its numbers here."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime

from lanemeter.schemas.codec import Json
from lanemeter.schemas.spend import COUNTS, TOKENS, Line, merged
from lanemeter.sinks.lane_costs import by_lane
from lanemeter.sinks.ledger import Ledger
from lanemeter.sinks.selection import BadQuestion, Parameters, Selection

_MEASURES = ("cost", *COUNTS, *TOKENS)
_OF_A_PART = {"model", "price", "rates"}


def totals(ledger: Ledger, by: Sequence[str], selection: Selection) -> list[Line]:
    """A line for each group and currency, in no order. An empty key is the unattributed.

    `by` takes the names in selection.py, `label:KEY` and `lane`. Keys are text: 2026-11-01 for a day or a
    week, 2026-11 for a month, 2026-11-01T01:00-04:00 for an hour.
    """
    if len(set(by)) < len(by):
        raise BadQuestion("each thing to group by may be named only once")
    if "lane" not in by:
        return merged(line for line, _ in sums(ledger, by, selection))
    place, others = by.index("lane"), [name for name in by if name != "lane"]

    def lines() -> Iterator[Line]:
        for whole, row in sums(ledger, others, selection, ("rates", "cost_source")):
            for lane, line in by_lane(whole, row["finer"], row["rates"], row["cost_source"]):
                line.keys = (*whole.keys[:place], lane, *whole.keys[place:])
                yield line

    return merged(lines())


def sums(
    ledger: Ledger, by: Sequence[str], selection: Selection, also: Sequence[str] = ()
) -> Iterator[tuple[Line, Json]]:
    """Sums that are further grouped by the columns `also`. With `rates` comes `finer`, the finer lanes."""
    parameters = Parameters()
    keys = [f"{selection.key(name, parameters)} AS key{number}" for number, name in enumerate(by)]
    columns = [*keys, *also, "currency", *(f"sum({name}) AS sum_{name}" for name in _MEASURES)]
    columns.append("ifNull(sumIf(cost, cost_source = 'list'), 0) AS list_cost")
    if "rates" in also:
        columns.append("sumMap(finer_lanes) AS finer")
    source = "counted_calls" if _OF_A_PART.isdisjoint([*by, *also, *selection.only]) else "call_parts"
    sql = f"SELECT {', '.join(columns)} FROM {source} WHERE {selection.where(parameters)} GROUP BY ALL"
    for row in ledger.select(sql, **parameters):
        line = Line(
            tuple(_text(name, row[f"key{number}"], selection) for number, name in enumerate(by)),
            row["currency"],
            list_cost=row["list_cost"],
            **{name: row[f"sum_{name}"] for name in _MEASURES},
        )
        yield line, row


def _text(name: str, key: str | date, selection: Selection) -> str:
    if isinstance(key, datetime):
        return key.astimezone(selection.zone).isoformat(timespec="minutes")
    return f"{key:%Y-%m}" if name == "month" else str(key)
