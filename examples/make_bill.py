"""Write examples/openai-costs.csv: a made-up bill for calls.jsonl, with two differences planted."""

import csv
import json
import subprocess
import sys
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from pathlib import Path

ITEMS = {
    "input": ("input", "uncached_input_tokens"),
    "cached input": ("cache_read", "cache_read_tokens"),
    "output": ("output", "output_tokens"),
}
HEADER = "start_time,end_time,amount_value,amount_currency,quantity,quantity_unit,line_item\n"

here = Path(__file__).parent
priced = subprocess.check_output([sys.executable, "-m", "lanemeter", "price", "calls.jsonl"], cwd=here)
lines = defaultdict(lambda: [Decimal(0), 0])
for call in map(json.loads, priced.splitlines()):
    if call["route"] != "openai" or not call["rates"]:
        continue
    day = int(datetime.fromisoformat(call["time"]).timestamp()) // 86400 * 86400
    # Something that is not metered made these calls again.
    copies = 2 if call["model"] == "gpt-5.4" and call["time"].startswith("2026-12-02") else 1
    for item, (lane, column) in ITEMS.items():
        if count := copies * call[column]:
            rate = Decimal(json.loads(call["rates"])[lane])
            if lane == "cache_read" and call["price"].startswith("openai/gpt-4.1 from"):
                rate = rate / Decimal("0.45") * Decimal("0.5")  # the new contract left this rate as it was
            line = lines[day, f"{call['model']}, {item}"]
            line[0] += count * rate / 10**6
            line[1] += count

with (here / "openai-costs.csv").open("w", newline="") as file:
    file.write(HEADER)
    csv.writer(file, lineterminator="\n").writerows(
        (day, day + 86400, f"{cost:.10f}", "usd", count, "tokens", item)
        for (day, item), (cost, count) in sorted(lines.items())
    )
