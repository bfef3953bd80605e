"""The options with which the month close names a period."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from lanemeter.cli.options import moment

if TYPE_CHECKING:
    from lanemeter.sinks.selection import Selection


def month_named(text: str) -> str:
    if not re.fullmatch(r"20\d\d-(0[1-9]|1[0-2])", text, re.ASCII):
        raise typer.BadParameter("--month takes a month such as 2026-12")
    return text


@dataclass
class PeriodOptions:
    month: Annotated[str | None, typer.Option(help="Only this month, such as 2026-12.")] = None
    since: Annotated[str | None, typer.Option(help="From this date or time on.")] = None
    until: Annotated[str | None, typer.Option(help="Before this date or time.")] = None
    tz: Annotated[str, typer.Option(help="The time zone in which days start.")] = "UTC"

    def selection(self, only: dict[str, list[str]]) -> "Selection":
        from lanemeter.sinks.selection import Selection, zone_named

        zone = zone_named(self.tz)
        if self.month is None:
            return Selection(moment(self.since, zone), moment(self.until, zone), only, zone)
        if self.since or self.until:
            raise typer.BadParameter("pass either --month, or --since and --until")
        start = moment(month_named(self.month), zone)
        return Selection(start, start and (start + timedelta(days=31)).replace(day=1), only, zone)
