"""Which calls a question is about, and what they can be grouped by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from zoneinfo import ZoneInfo

from lanemeter.schemas.codec import Json
from lanemeter.schemas.errors import LanemeterError

LABEL = "label:"
PERIODS = {"hour": "toStartOfHour", "day": "toDate", "week": "toMonday", "month": "toStartOfMonth"}
COLUMNS = {
    **{name: name for name in ("route", "model", "tenant", "user", "gateway")},
    **{"run": "run_id", "parent_run": "parent_run_id"},
    **{name: name for name in ("service_tier", "cost_source", "unpriced_reason", "price")},
}


class BadQuestion(LanemeterError):
    """A grouping, a filter or a period that cannot be answered."""


class Parameters(Json):
    """Users' text reaches ClickHouse only as bound parameters."""

    def bind(self, value: object, kind: str) -> str:
        name = f"p{len(self)}"
        self[name] = value
        return f"{{{name}:{kind}}}"

    def moment(self, value: datetime) -> str:
        return self.bind(value, "DateTime64(6, 'UTC')")


@dataclass(frozen=True)
class Selection:
    """From `since` to just before `until`. `only` maps a column or `label:KEY` to the values it may have."""

    since: datetime | None = None
    until: datetime | None = None
    only: Mapping[str, Sequence[str]] = field(default_factory=dict)
    zone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))  # where days and months start

    def __post_init__(self) -> None:
        if any(end and not 1900 < end.year < 2299 for end in (self.since, self.until)):
            raise BadQuestion("a period must lie within the years 1901 to 2298")
        if self.since and self.until and self.until.timestamp() <= self.since.timestamp():
            raise BadQuestion("`until` must be after `since`: a period ends just before `until`")

    def where(self, parameters: Parameters) -> str:
        """A condition for `calls`, `call_parts` or `call_lanes`. The last two filter parts by model."""
        conditions = [
            f"{attribute(name, parameters)} IN {parameters.bind(list(values), 'Array(String)')}"
            for name, values in self.only.items()
        ]
        if self.since:
            conditions.append(f"time >= {parameters.moment(self.since)}")
        if self.until:
            conditions.append(f"time < {parameters.moment(self.until)}")
        return " AND ".join(conditions) or "true"

    def key(self, name: str, parameters: Parameters, time: str = "time") -> str:
        """The SQL for one thing to group by."""
        if name in PERIODS:
            return f"{PERIODS[name]}({time}, {parameters.bind(self.zone.key, 'String')})"
        return attribute(name, parameters)

    def text(self, name: str, key: str | date) -> str:
        """A group's key as it is shown. An hour has its offset, which tells a repeated one apart."""
        if isinstance(key, datetime):
            return key.astimezone(self.zone).isoformat(timespec="minutes")
        return f"{key:%Y-%m}" if name == "month" else str(key)


def attribute(name: str, parameters: Parameters) -> str:
    if name.startswith(LABEL) and name != LABEL:
        return f"labels[{parameters.bind(name.removeprefix(LABEL), 'String')}]"
    if name not in COLUMNS:
        raise BadQuestion(f"{name!r} is not one of {', '.join([*PERIODS, *COLUMNS])}, lane or label:KEY")
    return COLUMNS[name]


def groupings(texts: Sequence[str]) -> list[str]:
    """The names in texts such as `tenant, label:team`."""
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    for name in names:
        if name not in PERIODS and name != "lane":
            attribute(name, Parameters())
    return names


def label_filters(texts: Sequence[str]) -> dict[str, list[str]]:
    only: dict[str, list[str]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise BadQuestion("a label is written KEY=VALUE")
        only.setdefault(LABEL + key, []).append(value)
    return only


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadQuestion(f"{name!r} is not a time zone such as UTC or Asia/Kolkata") from None
