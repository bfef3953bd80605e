"""Traffic whose cost is worked out here, with none of lanemeter's code, and a ledger that holds it."""

import json
import random
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

# New York's clocks go back on 1 November 2026, at 06:00 UTC.
START = datetime(2026, 10, 30, tzinfo=UTC)
HOSTILE = "<img src=x onerror=alert(1)>\"'\\ {p0:String} %s"
TENANTS = ("acme", "globex", HOSTILE, "=cmd()", "")
RATES = {"large": ("3.000001", "0.3", "15"), "small": ("0.123456789012", "0.01", "0.7")}
NEW_RATES = RATES | {"large": ("2.5", "0.25", "12.000000007")}


def config_text(rates=RATES):
    entries = (
        f'[pricing."*/{model}"]\ninput = {fresh}\ncache_read = {cached}\noutput = {output}\n'
        for model, (fresh, cached, output) in rates.items()
    )
    return 'currency = "USD"\nlist_prices = false\n[routes.market]\ncost_currency = "credits"\n' + "".join(
        entries
    )


class Use(NamedTuple):
    """One model's tokens in one call."""

    time: datetime
    tenant: str
    user: str
    team: str
    model: str
    tokens: tuple[int, int, int]
    charge: Decimal | None = None
    counts: bool = True

    def lanes(self, rates):
        if self.charge is not None:
            return {"reported": self.charge}
        prices = zip(("input", "cache_read", "output"), self.tokens, rates.get(self.model, ()), strict=False)
        return {lane: count * Decimal(rate) / 10**6 for lane, count, rate in prices}


def traffic(count, seed=0, start=START, days=4):
    """Events and their uses. Some have no time but their response's, two models, a charge or no price."""
    rng, events, uses = random.Random(seed), [], []
    for number in range(count):
        time = start + timedelta(seconds=rng.randrange(days * 96) * 900 + rng.choice([0, 0, 899, 417]))
        model, tokens = rng.choice(["large", "small", "small", "mystery"]), rng.choices(range(1, 90_000), k=3)
        use = Use(
            time, rng.choice(TENANTS), f"u{rng.randrange(4)}", rng.choice(TENANTS), model, tuple(tokens)
        )
        event = {"id": f"{seed}-{number}", "time": time.isoformat(), "route": "own", "tenant": use.tenant}
        event |= {"user": use.user, "labels": {"team": use.team} if use.team else {}}
        usage = {"prompt_tokens": tokens[0] + tokens[1], "completion_tokens": tokens[2]}
        usage["prompt_tokens_details"] = {"cached_tokens": tokens[1]}
        event["response"] = {"model": model, "created": int(time.timestamp()), "usage": usage}
        if number % 7 == 0:
            usage["cost"], event["route"] = tokens[0] / 1000, "market"
            use = use._replace(charge=Decimal(tokens[0]) / 1000)
        elif number % 7 == 1:
            del event["time"]
        elif number % 7 == 2 and model == "small":
            advice = {"type": "advisor_message", "model": "large", "input_tokens": 2000, "output_tokens": 30}
            names = ("input_tokens", "cache_read_input_tokens", "output_tokens")
            usage = dict(zip(names, tokens, strict=True)) | {"iterations": [advice]}
            event["response"] = {"type": "message", "model": model, "stop_reason": "end_turn", "usage": usage}
            uses.append(use._replace(model="large", tokens=(2000, 0, 30), counts=False))
        events.append(event)
        uses.append(use)
    return events, uses


def key_of(use, name, zone):
    local = use.time.astimezone(zone)
    return {
        "hour": local.replace(minute=0, second=0).isoformat(timespec="minutes"),
        "day": str(local.date()),
        "week": str(local.date() - timedelta(days=local.weekday())),
        "month": f"{local:%Y-%m}",
        "label:team": use.team,
    }.get(name, getattr(use, name, None))


def expected(uses, by, zone=UTC, rates=RATES):
    """Every non-zero sum, by the group's keys and then a currency, `calls` or `unpriced`."""
    sums = defaultdict(int)
    for use in uses:
        lanes = use.lanes(rates)
        for lane, cost in lanes.items():
            keys = (lane if name == "lane" else key_of(use, name, zone) for name in by)
            sums[*keys, "USD" if use.charge is None else "credits"] += cost
        keys = tuple("" if name == "lane" else key_of(use, name, zone) for name in by)
        sums[*keys, "calls"] += use.counts and "lane" not in by
        sums[*keys, "unpriced"] += not lanes
    return {keys: amount for keys, amount in sums.items() if amount}


def observed(rows, by):
    """A report's rows in the form of `expected`."""
    sums = defaultdict(int)
    for row in rows:
        keys = tuple(str(row[name]) for name in by)
        sums[*keys, row["currency"]] += Decimal(row["cost"] or 0)
        for name in ("calls", "unpriced"):
            sums[*keys, name] += int(row.get(name, 0))
    return {keys: amount for keys, amount in sums.items() if amount}


class Books:
    """The command line, pointed at one ledger."""

    def __init__(self, cli, folder, url, database):
        self.cli, self.url, self.database = cli, url, database
        self.env = {"LANEMETER_CLICKHOUSE": url, "LANEMETER_DATABASE": database}
        self.config = folder / "lanemeter.toml"
        self.config.write_text(config_text())

    def __call__(self, *args, **options):
        return self.cli(*args, env=self.env, **options)

    def ingest(self, events):
        return self("ingest", "-", stdin="".join(json.dumps(event) + "\n" for event in events))

    def serve(self, **env):
        server = self.cli.start("serve", "--port", 0, env=self.env | env)
        server.wait_for("Listening on")
        return re.search(r"http://[\d.:]+", server.output())[0]
