"""From Kafka's records to calls, for the worker and for replay."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from lanemeter.processors.identity import time_of
from lanemeter.processors.intake import with_events
from lanemeter.processors.meter import Meter
from lanemeter.processors.salvage import reason_to_reject, trim_or_drop
from lanemeter.processors.stages import BATCH_EVENTS
from lanemeter.producers.events import encode_event
from lanemeter.producers.kafka import TRIMMED_HEADER, KafkaUnavailable
from lanemeter.schemas.call import Call, Reject
from lanemeter.schemas.codec import Json, parse
from lanemeter.schemas.event import Event, parse_event
from lanemeter.schemas.limits import EARLIEST, LATEST
from lanemeter.schemas.settings import KafkaSettings

FETCH_BYTES = 256 * 1024  # compressed, for each partition


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: float  # seconds
    headers: Sequence[tuple[str, bytes]]
    value: bytes | None


def price_records(records: Iterable[Record], meter: Meter, rejects: list[Reject]) -> Iterator[list[Call]]:
    """The calls in order, in batches that end where a record does."""
    events: list[Event] = []
    times: list[datetime] = []
    texts: list[bytes] = []
    lines_read = 0
    for record in records:
        trimmed = TRIMMED_HEADER in record.headers
        lines = _lines(record.value or b"", trimmed)
        for number, line in enumerate(lines, 1):
            try:
                event = parse_event(line)
                if not (trimmed and event.id and type(event.response) is not str):
                    trim_or_drop(event)
                    # The timestamp tells this record from the one at its offset in a topic made anew.
                    event.id = event.id or f"{_place(record, number)}@{round(record.timestamp * 1000)}"
                    line = encode_event(event)
                times.append(event.time or time_of(event, _arrival(record)))
            except Exception as error:
                if line.strip():
                    rejects.append(Reject(_place(record, number), len(line), reason_to_reject(error)))
            else:
                events.append(event)
                texts.append(line)
        if (lines_read := lines_read + len(lines)) >= BATCH_EVENTS:
            yield with_events(meter.price_all(events, times), texts)
            events, times, texts, lines_read = [], [], [], 0
    yield with_events(meter.price_all(events, times), texts)


def _lines(value: bytes, trimmed: bool) -> list[bytes]:
    lines = value.split(b"\n")
    is_pretty = not trimmed and len(lines) > 1 and parse(lines[0]) is None and parse(value) is not None
    return [value] if is_pretty else lines


def _place(record: Record, line: int) -> str:
    return f"{record.topic}:{record.partition}:{record.offset}:{line}"


def _arrival(record: Record) -> datetime:
    """The record's own time, so that redelivery and replay find the same one."""
    if EARLIEST.timestamp() <= record.timestamp < LATEST.timestamp():
        return datetime.fromtimestamp(record.timestamp, UTC)
    return datetime.now(UTC)


def consumer_options(settings: KafkaSettings, group: str | None) -> Json:
    return settings.client_options() | {
        "group_id": group,
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",  # what a transaction took back was never sent
        "max_partition_fetch_bytes": FETCH_BYTES,
    }


@asynccontextmanager
async def plain_consumer(
    settings: KafkaSettings, group: str | None = None
) -> AsyncIterator[AIOKafkaConsumer]:
    """A consumer that joins no group and commits nothing. With `group` it can read that group's offsets."""
    consumer = AIOKafkaConsumer(**consumer_options(settings, group))
    try:
        await consumer.start()
        yield consumer
    except (KafkaError, OSError) as error:
        raise KafkaUnavailable(settings, error) from error
    finally:
        await consumer.stop()


async def read_ranges(
    consumer: AIOKafkaConsumer, ranges: dict[TopicPartition, range], patience: float = 60
) -> AsyncIterator[list[Record]]:
    """The records at these offsets, and then stop."""
    waiting = {partition: offsets for partition, offsets in ranges.items() if offsets}
    if waiting:
        consumer.assign(list(waiting))
    for partition, offsets in waiting.items():
        consumer.seek(partition, offsets.start)
    idle = 0
    while waiting:
        fetched = await consumer.getmany(*waiting, timeout_ms=1000)
        idle = 0 if fetched else idle + 1
        if idle > patience:
            raise TimeoutError(f"no records came for {patience:g} s")
        for partition, records in fetched.items():
            yield [
                Record(r.topic, r.partition, r.offset, r.timestamp / 1000, r.headers, r.value)
                for r in records
                if r.offset < waiting[partition].stop
            ]
        for partition in list(waiting):
            if await consumer.position(partition) >= waiting[partition].stop:
                consumer.pause(partition)
                del waiting[partition]
