"""Peak memory, CPU and disk when the input grows."""

import asyncio
import shutil
import subprocess
import threading
from datetime import timedelta

from benchmarks.measure import LANEMETER, Measured, run, sql
from benchmarks.pipelines import drain, fresh_topic, send_packed
from benchmarks.workloads import CONFIG, START, raw_lines, trimmed

BLOCK = 100_000  # far more than a compression window, so that repeating it saves no disk


def blocks(count):
    """One block of made-up events, again and again with other ids, each time a day later."""
    block = b"\n".join(map(trimmed, raw_lines(BLOCK)))
    for number in range(count // BLOCK):
        day = f'"time":"{START + timedelta(days=number):%Y-%m-%d}'.encode()
        yield block.replace(f'"time":"{START:%Y-%m-%d}'.encode(), day)


def at_scale(servers, folder, count):
    """What ingest, replay and the worker used, and the bytes on disk for each call."""
    ledger = ("--config", CONFIG, "--clickhouse", f"chdb://{folder}/ingested")
    ingest = Measured(*LANEMETER, "ingest", "-", *ledger, stdin=subprocess.PIPE)

    def feed():
        with ingest.process.stdin as pipe:
            pipe.writelines(block + b"\n" for block in blocks(count))

    threading.Thread(target=feed).start()
    used = {"ingest": ingest.finish()}
    assert int(sql(folder / "ingested", "SELECT count() FROM calls")) == count
    parts = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'call_versions'"
    disk = int(sql(folder / "ingested", parts)) / count
    changed = folder / "changed.toml"
    changed.write_text(CONFIG.read_text().replace("output = 7.2\n", "output = 7\n"))
    used["replay"] = run(*LANEMETER, "replay", "--apply", *ledger, "--config", changed)

    kafka = fresh_topic(servers)
    asyncio.run(send_packed(kafka, (line for block in blocks(count) for line in block.split(b"\n"))))
    (used["worker"],) = drain(kafka, [folder / "worked"])
    assert int(sql(folder / "worked", "SELECT count() FROM calls")) == count
    shutil.rmtree(folder)
    return used, disk
