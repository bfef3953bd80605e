"""From the lines of a file or a request to trimmed events that have an identity, and on to calls."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Raw

from lanemeter.processors.chunks import Chunk
from lanemeter.processors.identity import has_response_id, line_digest, time_of
from lanemeter.processors.meter import Meter
from lanemeter.processors.salvage import reason_to_reject, trim_or_drop
from lanemeter.producers.events import encode_event
from lanemeter.schemas.call import Call, Reject
from lanemeter.schemas.errors import BadEvent
from lanemeter.schemas.event import Event, parse_event
from lanemeter.schemas.limits import MAX_LABELS

Trimmed = tuple[Event, bytes]  # an event and its JSON


class Repeats:
    """Numbers the identical lines within each file, on disk so that memory stays flat."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE seen (digest TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID")

    def numbered(self, file: int, event: Event) -> Trimmed:
        count = "INSERT INTO seen VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times"
        (times,) = self._db.execute(count, [f"{file}:{event.id}"]).fetchone()
        event.id = f"{event.id}-{times}"
        return event, encode_event(event)

    def close(self) -> None:
        self._db.close()


@dataclass(frozen=True)
class Intake:
    """How lines become events. The values are for lines that do not give their own."""

    needs_id: bool = False
    tenant: str | None = None
    labels: dict[str, str] = field(default_factory=dict)

    def events(self, chunk: Chunk, rejects: list[Reject]) -> Iterator[tuple[Event, bytes | None]]:
        """An event comes without its JSON when its id must first be numbered by `Repeats`."""
        for number, line in zip(chunk.numbers, chunk.lines.split(b"\n"), strict=True):
            try:
                event = parse_event(line)
                trim_or_drop(event)
                if self.tenant or self.labels:
                    event.tenant = event.tenant or self.tenant
                    event.labels = self.labels | (event.labels or {})
                    if len(event.labels) > MAX_LABELS:
                        raise BadEvent(f"`labels` and --label together are more than {MAX_LABELS}")
                if event.id:
                    yield event, encode_event(event)
                elif self.needs_id:
                    raise BadEvent("`id` is missing: without it a retry could not be told from a new call")
                else:
                    event.id = line_digest(line)
                    text = encode_event(event)
                    yield event, text if has_response_id(event) else None
            except Exception as error:
                if line.strip():
                    rejects.append(Reject(chunk.place(number), len(line), reason_to_reject(error)))


def price_events(events: Iterable[Trimmed], meter: Meter, arrived: datetime) -> list[Call]:
    calls = []
    for event, text in events:
        call = meter.price(event, event.time or time_of(event, arrived))
        call.event = Raw(text)
        calls.append(call)
    return calls
