"""Read a question about spend from a URL."""

from collections.abc import Collection
from datetime import datetime
from zoneinfo import ZoneInfo

from starlette.exceptions import HTTPException
from starlette.requests import Request

from lanemeter.schemas.times import local_instant
from lanemeter.sinks.selection import COLUMNS, BadQuestion, Selection, label_filters, zone_named

FILTERS = ("since", "until", "tz", "label", *COLUMNS)


class Question:
    def __init__(self, request: Request, tenant: str | None, known: Collection[str]) -> None:
        """`tenant` is the only one that the reader may see, if there is such a limit."""
        self.given, self.tenant = request.query_params, tenant
        if unknown := sorted(self.given.keys() - set(known)):  # a misspelt filter would select everything
            raise BadQuestion(
                f"{unknown[0]!r} is not a parameter here; they are {', '.join(known) or 'none'}"
            )
        if tenant is not None and set(self.given.getlist("tenant")) - {tenant}:
            raise HTTPException(403, "this token reads only its own tenant")

    @property
    def only(self) -> dict[str, list[str]]:
        only = {name: self.given.getlist(name) for name in COLUMNS if name in self.given}
        own = {} if self.tenant is None else {"tenant": [self.tenant]}
        return only | label_filters(self.given.getlist("label")) | own

    @property
    def selection(self) -> Selection:
        zone = zone_named(self.given.get("tz") or "UTC")
        return Selection(self._moment("since", zone), self._moment("until", zone), self.only, zone)

    def number(self, name: str) -> int | None:
        try:
            return int(self.given[name]) if name in self.given else None
        except ValueError:
            raise BadQuestion(f"`{name}` must be a whole number") from None

    def _moment(self, name: str, zone: ZoneInfo) -> datetime | None:
        try:
            return local_instant(self.given[name], zone) if self.given.get(name) else None
        except ValueError:
            raise BadQuestion(f"`{name}` is not a time such as 2026-12-01 or 2026-12-01T05:00:00Z") from None
