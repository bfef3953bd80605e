"""The Faust app. A record's offset is committed only after ClickHouse has its rows and all before them.

Faust's own acknowledgements are off: it also acknowledges the records that it skips during a rebalance, and
passes only one gap in the offsets at each commit.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import faust
import mode
from aiokafka import TopicPartition
from faust.types import TP

from lanemeter.processors.meter import Meter
from lanemeter.processors.records import FETCH_BYTES, Record, plain_consumer, price_record, read_ranges
from lanemeter.producers.kafka import KafkaUnavailable, admin_client, ensure_topic
from lanemeter.schemas.errors import LanemeterError
from lanemeter.schemas.settings import KafkaSettings
from lanemeter.sinks.errors import LedgerError
from lanemeter.sinks.ledger import Ledger
from lanemeter.sinks.rows import Rows

log = logging.getLogger(__name__)

FLUSH_EVERY = 0.3  # seconds
BATCH_BYTES = 24 * 2**20
_LONGEST_RETRY_WAIT = 5
_SHUTDOWN_SECONDS = 10


class _App(faust.App):
    async def on_first_start(self) -> None:
        """Faust would make a data folder for tables, and there are none."""


class _NoMonitor(faust.Monitor):
    """Faust's own counters cost more for each record than pricing it does."""

    def on_message_in(self, *_: Any) -> None: ...
    def on_stream_event_in(self, *_: Any) -> None: ...
    def on_stream_event_out(self, *_: Any, **__: Any) -> None: ...
    def on_message_out(self, *_: Any) -> None: ...


def _build_app(settings: KafkaSettings) -> faust.App:
    context = settings.ssl_context()
    credentials: Any = context and faust.SSLCredentials(context)
    if settings.protocol.startswith("SASL"):
        credentials = faust.SASLCredentials(
            username=settings.username,
            password=settings.password,
            ssl_context=context,
            mechanism=settings.sasl_mechanism.upper(),
        )
    return _App(
        settings.group,
        broker=[f"kafka://{address}" for address in settings.addresses],
        broker_credentials=credentials,
        broker_client_id="lanemeter",
        broker_session_timeout=10,
        broker_heartbeat_interval=1,
        broker_max_poll_interval=7 * 86_400,  # however long ClickHouse is away, stay in the group
        broker_commit_livelock_soft_timeout=7 * 86_400,
        consumer_auto_offset_reset="earliest",
        consumer_max_fetch_size=FETCH_BYTES,
        stream_buffer_maxsize=1024,
        stream_wait_empty=False,
        key_serializer="raw",
        value_serializer="raw",
        agent_supervisor=mode.CrashingSupervisor,
        monitor=_NoMonitor(),
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


class Worker:
    """Build it inside the running loop. `meter` gives the one to use now, so that prices can change."""

    def __init__(self, settings: KafkaSettings, ledger: Ledger, meter: Callable[[], Meter]) -> None:
        self._settings, self._ledger, self._meter = settings, ledger, meter
        self._rows = Rows()
        self._priced_up_to: dict[int, int] = {}  # by partition: every earlier record is in rows or stored
        self._committed: dict[int, int] = {}
        self._full, self._emptied = asyncio.Event(), asyncio.Event()
        self.app = _build_app(settings)
        topic = self.app.topic(settings.topic, acks=False, value_type=bytes, key_type=bytes, allow_empty=True)
        self.app.agent(topic, name="price")(self._consume)

    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set. Raises when the worker cannot go on."""
        await ensure_topic(self._settings)
        writing = asyncio.create_task(self._write(stop))
        starting = asyncio.create_task(self.app.start())
        crashed = asyncio.create_task(self.app._crashed.wait())
        stopped = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([writing, crashed, stopped], return_when=asyncio.FIRST_COMPLETED)
            if crashed.done():
                raise LanemeterError(f"the Kafka consumer failed: {self.app.crash_reason!r}")
            # With ClickHouse or Kafka away, leave the last batch to be delivered again.
            if (await asyncio.wait([writing], timeout=_SHUTDOWN_SECONDS))[0]:
                writing.result()
        finally:
            for task in (writing, starting, crashed, stopped):
                task.cancel()
            await asyncio.wait([asyncio.create_task(self.app.stop())], timeout=_SHUTDOWN_SECONDS)

    async def _consume(self, stream: Any) -> None:
        async for _ in stream:
            m = stream.current_event.message
            if m.offset != self._priced_up_to.get(m.partition):
                async for record in self._skipped_before(m.partition, m.offset):
                    await self._add(record)
            await self._add(Record(m.topic, m.partition, m.offset, m.timestamp, m.headers or (), m.value))

    async def _add(self, record: Record) -> None:
        if record.offset < self._priced_up_to.get(record.partition, 0):
            return  # delivered again after a rebalance
        self._rows.add(price_record(record, self._meter(), self._rows.rejects))
        self._priced_up_to[record.partition] = record.offset + 1
        if self._rows.size >= BATCH_BYTES or len(self._rows.rejects) >= 100_000:
            self._emptied.clear()
            self._full.set()
            await self._emptied.wait()

    async def _skipped_before(self, partition: int, offset: int) -> AsyncIterator[Record]:
        """Records before this offset that neither we nor the group have handled. As a rule there are none."""
        place = TopicPartition(self._settings.topic, partition)
        while offset > (known := self._priced_up_to.get(partition, 0)):
            try:
                async with admin_client(self._settings) as admin:
                    offsets = await admin.list_consumer_group_offsets(
                        self._settings.group, partitions=[place]
                    )
                start = max(known, offsets[place].offset)
                if start < offset:
                    async with plain_consumer(self._settings) as consumer:
                        consumer.assign([place])
                        earliest = (await consumer.beginning_offsets([place]))[place]
                        if 0 < start < earliest:
                            log.error(
                                "retention removed offsets %d to %d of %s unread", start, earliest - 1, place
                            )
                        async for records in read_ranges(
                            consumer, {place: range(max(start, earliest), offset)}
                        ):
                            for record in records:
                                yield record
                return
            except KafkaUnavailable as error:
                log.warning("%s; trying again", error)
                await asyncio.sleep(1)

    async def _write(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._full.wait(), FLUSH_EVERY)
            await self._flush()

    async def _flush(self) -> None:
        rows, offsets = self._rows, dict(self._priced_up_to)
        self._rows = Rows()
        self._full.clear()
        self._emptied.set()
        await self._store(rows)
        await self._acknowledge(offsets)

    async def _store(self, rows: Rows) -> None:
        wait = 0.1
        while rows.calls or rows.rejects:
            try:
                return await asyncio.to_thread(self._ledger.store, rows)
            except LedgerError as error:
                if error.permanent:
                    raise
                log.warning("%s; trying again in %.1f s", error, wait)
                await asyncio.sleep(wait)
                wait = min(2 * wait, _LONGEST_RETRY_WAIT)

    async def _acknowledge(self, offsets: dict[int, int]) -> None:
        news = {
            partition: offset
            for partition, offset in offsets.items()
            if self._committed.get(partition) != offset
        }
        if news and not self.app.rebalancing:
            consumer: Any = self.app.consumer
            assigned = {place.partition for place in consumer.assignment()}
            ours = {TP(self._settings.topic, p): offset for p, offset in news.items() if p in assigned}
            if ours and await consumer._commit(ours):
                self._committed |= {place.partition: offset for place, offset in ours.items()}
