"""A priced call: one row of the ledger."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from lanemeter.schemas.codec import Json
from lanemeter.schemas.lanes import disjoint_lanes
from lanemeter.schemas.money import EXACT, plain


class Part(msgspec.Struct, gc=False):
    """One model's or one request's share of a call that had several."""

    model: str
    uncached_input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    finer_lanes: dict[str, int]
    cost: Decimal | None
    price: str
    rates: str


class Call(msgspec.Struct, array_like=True, gc=False):
    """The fields are the ledger's columns, in order. docs/ledger.md describes them."""

    id: str
    key_time: datetime  # the event's own time, or the epoch when the id alone identifies the call
    time: datetime
    route: str
    model: str
    gateway: str
    tenant: str
    user: str
    labels: dict[str, str]
    run_id: str
    parent_run_id: str
    uncached_input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    finer_lanes: dict[str, int] = {}
    cost: Decimal | None = None
    currency: str = ""
    cost_source: str = "unknown"
    unpriced_reason: str = ""
    flags: list[str] = []
    upstream_cost: Decimal | None = None
    service_tier: str = ""
    response_id: str = ""
    parser: str = ""
    price: str = ""
    rates: str = ""
    unknown_fields: dict[str, str] = {}
    parts: list[Part] = []
    excluded: bool = False
    event: Any = ""  # the trimmed event, as JSON


class Reject(msgspec.Struct, array_like=True):
    """Input that is not an event."""

    place: str
    size: int
    reason: str


def unread_call(stated: Json, why: str) -> Call:
    """A call with only the columns that its event states, for replay to repair. `why` becomes its parser."""
    names = (*Call.__struct_fields__[:11], "excluded", "event")
    return Call(
        **{name: stated[name] for name in names if name in stated}, unpriced_reason="no_usage", parser=why
    )


def parts_of(call: Call) -> Sequence[Call | Part]:
    return call.parts or (call,)


def lanes_of(part: Call | Part) -> dict[str, int]:
    return disjoint_lanes(
        part.uncached_input_tokens,
        part.cache_read_tokens,
        part.cache_write_tokens,
        part.output_tokens,
        part.reasoning_tokens,
        part.finer_lanes,
    )


def total_tokens(call: Call) -> int:
    return call.uncached_input_tokens + call.cache_read_tokens + call.cache_write_tokens + call.output_tokens


def public_columns(call: Call) -> Json:
    """The call as the view `calls` shows it, with money as decimal text."""
    row = msgspec.structs.asdict(call)
    del row["key_time"], row["event"]
    if not call.excluded:
        del row["excluded"]
    row["total_tokens"] = total_tokens(call)
    row["route_cost"] = None
    if call.cost is not None:
        row["cost"] = plain(call.cost)
        if call.upstream_cost is not None:
            row["upstream_cost"] = plain(call.upstream_cost)
            row["route_cost"] = plain(EXACT.subtract(call.cost, call.upstream_cost))
    if call.parts:
        row["parts"] = [
            msgspec.structs.asdict(part) | {"cost": None if part.cost is None else plain(part.cost)}
            for part in call.parts
        ]
    return row
