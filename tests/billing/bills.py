"""Known traffic, and the bill for it in each format. Nothing here uses lanemeter's arithmetic."""

import csv
import json
import random
import zipfile
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple

MAIN, RARE = "claude-sonnet-4-5-20250929", "claude-3-5-haiku-20241022"
SHOWN_AS = {MAIN: "Claude Sonnet 4.5", RARE: "Claude Haiku 3.5"}
RATES = {
    MAIN: {"input": Decimal(3), "cache_read": Decimal("0.3"), "output": Decimal(15)},
    RARE: {"input": Decimal("0.8"), "cache_read": Decimal("0.08"), "output": Decimal(4)},
}
KEY = "sk-made-up-0123456789abcdef0123456789"
BEIJING = timezone(timedelta(hours=8))
DAY = timedelta(days=1)


class Used(NamedTuple):
    name: str
    time: datetime
    model: str
    tokens: dict

    def cost(self, lane=None):
        return sum(n * RATES[self.model][k] for k, n in self.tokens.items() if lane in (k, None)) / 10**6


def _traffic():
    chance, start = random.Random(9), datetime(2026, 12, 1, tzinfo=UTC)
    for number in range(5 * 24 * 2):
        tokens = {lane: chance.randrange(20_000, 190_000) for lane in RATES[MAIN]}
        model = RARE if number % 6 == 1 else MAIN
        yield Used(f"{number}", start + timedelta(minutes=30 * number + 7), model, tokens)


TRAFFIC = list(_traffic())


def days(zone=UTC):
    """Each day's start and model, with its tokens by lane, their costs, and the number of calls."""
    groups = defaultdict(list)
    for call in TRAFFIC:
        groups[call.time.astimezone(zone).replace(hour=0, minute=0), call.model].append(call)
    for (start, model), calls in sorted(groups.items()):
        tokens = sum((Counter(call.tokens) for call in calls), Counter())
        yield start, model, tokens, {lane: sum(c.cost(lane) for c in calls) for lane in tokens}, len(calls)


def sheet(path, rows, **options):
    with path.open("w", newline="", **options) as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def pages(path, results, times):
    """Two pages, in two files."""
    buckets = defaultdict(list)
    for start, result in results:
        buckets[start].append(result)
    data = [times(start) | {"results": results} for start, results in buckets.items()]
    paths = [path.with_suffix(".1.json"), path.with_suffix(".2.json")]
    for file, part, more in zip(paths, (data[:3], data[3:]), (True, False), strict=True):
        file.write_text(json.dumps({"data": part, "has_more": more}, default=float))
    return paths


def unix_times(start):
    return {"start_time": int(start.timestamp()), "end_time": int((start + DAY).timestamp())}


def rfc_times(start):
    return {"starting_at": f"{start:%Y-%m-%dT%H:%M:%SZ}", "ending_at": f"{start + DAY:%Y-%m-%dT%H:%M:%SZ}"}


def _openai_items():
    for start, model, tokens, costs, _ in days():
        for lane, words in (("input", "input"), ("cache_read", "cached input"), ("output", "output")):
            yield start, f"{model}, {words}", costs[lane], tokens[lane]
        yield start, "file search tool calls", Decimal("0E-6176"), ""


def _openai_usage():
    for start, model, tokens, _, calls in days():
        counts = {
            "input_tokens": tokens["input"] + tokens["cache_read"],
            "input_cached_tokens": tokens["cache_read"],
            "output_tokens": tokens["output"],
            "num_model_requests": calls,
        }
        yield start, model, counts


def openai_cost_json(folder):
    results = [
        (s, {"amount": {"value": c, "currency": "usd"}, "line_item": i}) for s, i, c, _ in _openai_items()
    ]
    return pages(folder / "costs", results, unix_times)


def openai_usage_json(folder):
    return pages(folder / "usage", [(s, {"model": m} | n) for s, m, n in _openai_usage()], unix_times)


def openai_cost_csv(folder):
    rows = [
        unix_times(start)
        | {"amount_value": cost, "amount_currency": "usd", "line_item": item, "api_key_id": KEY}
        | {"quantity": count, "quantity_unit": count and "tokens"}
        for start, item, cost, count in _openai_items()
    ]
    return [sheet(folder / "costs.csv", rows)]


def openai_usage_csv(folder):
    rows = [
        unix_times(start) | {"model": model} | {name: f"{n}.0" for name, n in counts.items()}
        for start, model, counts in _openai_usage()
    ]
    return [sheet(folder / "usage.csv", [*rows, unix_times(datetime(2026, 12, 6, tzinfo=UTC))])]


_ANTHROPIC = {
    "input": "uncached_input_tokens",
    "cache_read": "cache_read_input_tokens",
    "output": "output_tokens",
}


def anthropic_cost_json(folder):
    results = [
        (start, {"amount": str(cost * 100), "currency": "USD", "cost_type": "tokens", "model": model} | kind)
        for start, model, _, costs, _ in days()
        for lane, cost in costs.items()
        for kind in [{"token_type": _ANTHROPIC[lane]}]
    ]
    return pages(folder / "costs", results, rfc_times)


def anthropic_usage_json(folder):
    results = [
        (s, {"model": m} | {_ANTHROPIC[k]: n for k, n in tokens.items()}) for s, m, tokens, *_ in days()
    ]
    return pages(folder / "usage", results, rfc_times)


def anthropic_cost_csv(folder):
    kinds = {"input": "input_no_cache", "cache_read": "input_cache_read", "output": "output"}
    rows = [
        {"usage_date_utc": start.date(), "model": SHOWN_AS[model], "api_key": KEY, "context_window": "≤ 200k"}
        | {"token_type": kinds[lane], "cost_usd": f"{cost:.2f}", "cost_type": "token", "speed": "--"}
        for start, model, _, costs, _ in days()
        for lane, cost in costs.items()
    ]
    return [sheet(folder / "costs.csv", rows, encoding="utf-8")]


def anthropic_usage_csv(folder):
    rows = [
        {"usage_date_utc": start.date(), "model_version": model, "api_key": KEY}
        | {"usage_input_tokens_no_cache": tokens["input"], "usage_input_tokens_cache_write_5m": 0}
        | {"usage_input_tokens_cache_read": tokens["cache_read"], "usage_output_tokens": tokens["output"]}
        for start, model, tokens, *_ in days()
    ]
    return [sheet(folder / "usage.csv", rows)]


def _deepseek(folder, zone, dates):
    kinds = {
        "input": "input_cache_miss_tokens",
        "cache_read": "input_cache_hit_tokens",
        "output": "output_tokens",
    }
    costs, amounts = [], []
    for start, model, tokens, cost, calls in days(zone):
        shared = {"user_id": "u1", **dates(start), "model": model}
        granted = Decimal("0.25")
        for wallet, amount in (("Granted", granted), ("Paid", sum(cost.values()) - granted)):
            costs.append(shared | {"wallet_type": wallet, "cost": amount, "currency": "USD"})
        lines = [(kinds[k], f"{RATES[model][k] / 10**6:f}", n) for k, n in tokens.items()]
        for kind, price, count in (*lines, ("request_count", "", calls)):
            amounts.append(shared | {"api_key": KEY, "type": kind, "price": price, "amount": count})
    files = {"cost-2026-12.csv": costs, "amount-2026-12.csv": amounts}
    return [sheet(folder / name, rows, encoding="utf-8-sig") for name, rows in files.items()]


def deepseek_by_utc_date(folder):
    return _deepseek(folder, UTC, lambda start: {"utc_date": f"{start:%Y%m%d}"})


def deepseek_zip(folder):
    def dates(start):
        return {"start_time_iso": start.isoformat(), "end_time_iso": (start + DAY).isoformat()}

    with zipfile.ZipFile(folder / "usage.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in _deepseek(folder, BEIJING, dates):
            archive.write(path, path.name)
    return [folder / "usage.zip"]


def openrouter_calls(folder):
    rows = [
        {"generation_id": f"gen-{call.name}", "created_at": f"{call.time:%Y-%m-%d %H:%M:%S}.916"}
        | {
            "cost_total": call.cost() - byok,
            "byok_usage_inference": byok or "",
            "model_permaslug": call.model,
        }
        | {"tokens_prompt": call.tokens["input"] + call.tokens["cache_read"]}
        | {"tokens_completion": call.tokens["output"], "api_key_name": KEY}
        for call in TRAFFIC
        for byok in [call.cost("output") * call.name.endswith("7")]
    ]
    return [sheet(folder / "activity.csv", rows)]


def openrouter_days(folder):
    rows = [
        {
            "Date": start.date(),
            "Slug": model,
            "Usage": sum(costs.values()),
            "BYOK Usage": 0,
            "Requests": calls,
        }
        | {"Prompt Tokens": tokens["input"] + tokens["cache_read"], "Completion Tokens": tokens["output"]}
        for start, model, tokens, costs, calls in days()
    ]
    return [sheet(folder / "daily.csv", rows)]


def plain(folder):
    rows = [
        {"date": start.date(), "model": model, "cost": f"{sum(costs.values()):.2f}", "currency": "USD"}
        for start, model, _, costs, _ in days()
    ]
    return [sheet(folder / "bill.csv", rows)]


# The files of each bill that has money in it.
BILLS = {
    "openai json": (openai_cost_json, openai_usage_json),
    "openai json, costs alone": (openai_cost_json,),
    "openai csv": (openai_cost_csv, openai_usage_csv),
    "openai csv, costs alone": (openai_cost_csv,),
    "anthropic json": (anthropic_cost_json, anthropic_usage_json),
    "anthropic json, costs alone": (anthropic_cost_json,),
    "anthropic csv": (anthropic_cost_csv, anthropic_usage_csv),
    "anthropic csv, costs alone": (anthropic_cost_csv,),
    "deepseek by utc date": (deepseek_by_utc_date,),
    "deepseek zip": (deepseek_zip,),
    "openrouter calls": (openrouter_calls,),
    "openrouter days": (openrouter_days,),
    "plain": (plain,),
}
