"""Hand requests' events to Kafka or the ledger, sharing each write among those that wait."""

import asyncio
from collections.abc import Awaitable, Callable

from lanemeter.schemas.errors import LanemeterError
from lanemeter.sinks.rows import Rows

_MOST_WAITING_BYTES = 64 * 2**20
_LINGER = 0.03  # seconds. A write costs as much as pricing a thousand events, however few it holds.


class Delivery:
    def __init__(self, write: Callable[[Rows], Awaitable[None]]) -> None:
        self._write = write
        self._rows = Rows()
        self._waiting: list[asyncio.Future[None]] = []
        self._writing: asyncio.Task[None] | None = None

    async def deliver(self, rows: Rows) -> None:
        """Return once the rows are stored, or raise LanemeterError."""
        if self._rows.size > _MOST_WAITING_BYTES:
            raise LanemeterError("too many events are waiting to be stored")
        stored = asyncio.get_running_loop().create_future()
        self._rows.extend(rows)
        self._waiting.append(stored)
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        await stored

    async def _write_all(self) -> None:
        while self._waiting:
            rows, waiting = self._rows, self._waiting
            self._rows, self._waiting = Rows(), []
            (result,) = await asyncio.gather(self._write(rows), return_exceptions=True)
            for stored in waiting:
                if not stored.cancelled():
                    stored.set_result(None) if result is None else stored.set_exception(result)
            if self._waiting or len(waiting) > 1:  # a lone sender never waits
                await asyncio.sleep(_LINGER)
