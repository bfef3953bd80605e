"""The event in its canonical form, and the one way to read it."""

from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal

import msgspec

from lanemeter.schemas.codec import decode, mended
from lanemeter.schemas.errors import BadEvent
from lanemeter.schemas.limits import EARLIEST, LATEST, MAX_EVENT_BYTES, MAX_LABELS, MAX_TEXT
from lanemeter.schemas.times import to_instant

Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT)]
Origin = Literal["upstream", "gateway", "cache"]


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    """One call as a producer saw it. `public.EventModel` describes the keys."""

    route: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TEXT)]
    id: Text | None = None
    time: datetime | None = None
    model: Text | None = None
    api: Text | None = None
    status: int | None = None
    service_tier: Text | None = None
    region: Text | None = None
    incomplete: bool = False
    estimated: bool = False
    origin: Origin = "upstream"
    gateway: Text | None = None
    tenant: Text | None = None
    user: Text | None = None
    labels: Annotated[dict[Text, Text], msgspec.Meta(max_length=MAX_LABELS)] | None = None
    run_id: Text | None = None
    parent_run_id: Text | None = None
    headers: dict[str, Any] | None = None
    response: Any = None
    response_base64: str | None = None


class _AnyTime(Event):
    time: Any = None


_decode_canonical = msgspec.json.Decoder(Event, float_hook=Decimal).decode
_decode_any_time = msgspec.json.Decoder(_AnyTime, float_hook=Decimal).decode


def parse_event(line: bytes) -> Event:
    """Read one JSON event, or raise BadEvent."""
    if len(line) > MAX_EVENT_BYTES:
        raise BadEvent(f"larger than the limit of {MAX_EVENT_BYTES // 2**20} MiB")
    try:
        try:
            event = _decode_canonical(line)
            time = event.time
            is_canonical = time is None or (time.tzinfo is UTC and EARLIEST <= time < LATEST)
        except msgspec.ValidationError:
            event, is_canonical = Event(*msgspec.structs.astuple(_decode_any_time(line))), False
        if not is_canonical:
            event.time = to_instant(event.time)
    except (ValueError, InvalidOperation, RecursionError):
        return to_event(parse_json(line))
    if event.labels and "" in event.labels.values():
        event.labels = {name: value for name, value in event.labels.items() if value}
    return event


def parse_json(line: bytes) -> Any:
    """Read one JSON value, or raise BadEvent."""
    try:
        try:
            return decode(line)
        except ValueError:
            return decode(mended(line).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadEvent("not UTF-8 text: save it as UTF-8") from None
    except RecursionError:
        raise BadEvent("nested too deeply") from None
    except ValueError as error:
        raise BadEvent(f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None


def to_event(fields: object) -> Event:
    """Make an event of keys in any accepted spelling, or raise BadEvent."""
    from lanemeter.schemas.public import canonical_fields  # pydantic loads only when it is needed

    return Event(**canonical_fields(fields))
