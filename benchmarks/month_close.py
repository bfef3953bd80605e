"""Time and peak memory of each month-close command. `python -m benchmarks.month_close ADDRESS [NAME...]`.

The ledger is the one that benchmarks.reports fills. The bills are made from it, so they match.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MONTH = "--month 2026-11"
ROUTES = "--route openai --route anthropic --route google --route deepseek --route bedrock --route openrouter"
TARIFF = """currency = "USD"
[pricing."*/*"]
input = 4
cache_read = 1
output = 16
when = [{ prompt_over = 20000, times = 2 }, { hours = "22:00-06:00", times = 0.5 }]
"""
BILLS = {
    "days.csv": (
        "date,model,cost,currency",
        "SELECT toDate(time), model, ifNull(sum(cost), 0), 'USD' FROM calls GROUP BY 1, 2",
    ),
    "calls.csv": (
        "generation_id,created_at,cost_total,model_permaslug",
        "SELECT response_id, time, ifNull(cost, 0), model FROM calls WHERE route = 'openrouter'",
    ),
}
COMMANDS = {
    "days": f"reconcile days.csv {ROUTES}",
    "markup": f"chargeback {MONTH} --by tenant --markup 15%",
    "tariff": f"chargeback {MONTH} --by user --tariff tariff.toml",
    "focus": f"export out.csv --format focus {MONTH}",
    "parquet": f"export out.parquet {MONTH}",
    "csv": f"export out.csv {MONTH}",
    "calls": "reconcile calls.csv --route openrouter",
}


def measure(address, name, folder):
    def start(*arguments, stdout):
        command = [sys.executable, "-m", "lanemeter", *arguments, "--clickhouse", address]
        return subprocess.Popen(command, cwd=folder, stdout=stdout)

    (folder / "tariff.toml").write_text(TARIFF)
    if bill := BILLS.get(f"{name}.csv"):
        with (folder / f"{name}.csv").open("w") as file:
            print(bill[0], file=file, flush=True)
            start("sql", bill[1], "--format", "CSV", stdout=file).wait()
    started = time.perf_counter()
    _, status, used = os.wait4(start(*COMMANDS[name].split(), stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{name} failed")
    seconds, cpu = time.perf_counter() - started, used.ru_utime + used.ru_stime
    size = sum(file.stat().st_size for file in folder.iterdir())
    print(
        f"{name:8} {seconds:5.0f} s, {cpu:5.0f} s CPU, {used.ru_maxrss >> 10:,} MB, files {size >> 20:,} MB"
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            measure(sys.argv[1], name, Path(folder))
