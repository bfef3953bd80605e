"""From `emit` to visible in SQL, under a steady load."""

import statistics
import threading
import time
from datetime import UTC, datetime

import lanemeter
from benchmarks.measure import LANEMETER, Measured
from benchmarks.pipelines import fresh_topic, kafka_flags
from benchmarks.workloads import CONFIG, raw_lines, trimmed
from lanemeter.schemas.codec import decode
from lanemeter.sinks.ledger import Ledger

RATE = 10_000
PROBE_EVERY = 100  # events


def emit_to_visible(servers, folder, seconds=20):
    """The median and the 99th percentile, in seconds, and the rate that was reached."""
    kafka, address = fresh_topic(servers), f"chdb://{folder}"
    events = [decode(trimmed(line)) for line in raw_lines(2000)]
    worker = Measured(*LANEMETER, "worker", *kafka_flags(kafka), "--config", CONFIG, "--clickhouse", address)
    producer = lanemeter.Producer(kafka, spool=folder.with_suffix(".spool"))
    while not (folder / "channel").exists():  # the worker must be the one to hold the ledger
        time.sleep(0.1)
    waiting, delays = {}, []

    def emit(number, name):
        event = events[number % len(events)]
        keys = {key: event[key] for key in ("route", "model", "tenant", "user", "labels", "response")}
        producer.emit(**keys, id=name, time=datetime.now(UTC))

    def watch(ledger, until):
        while waiting or not until():
            since = datetime.fromtimestamp(min(list(waiting.values()), default=time.time()) - 0.1, UTC)
            probes = (
                "SELECT id FROM calls WHERE time >= {since:DateTime64(6, 'UTC')} AND startsWith(id, 'probe')"
            )
            for row in ledger.select(probes, since=since):
                if sent := waiting.pop(row["id"], None):
                    delays.append(time.time() - sent)
            time.sleep(0.1)

    with Ledger(address) as ledger:
        for number in range(len(events)):  # wait until the worker has joined and has loaded its prices
            emit(number, f"warm-{number}")
        while ledger.value("SELECT count() FROM calls") < len(events):
            time.sleep(0.2)
        done = threading.Event()
        watcher = threading.Thread(target=watch, args=(ledger, done.is_set))
        watcher.start()
        started = time.time()
        for number in range(RATE * seconds):
            name = f"event-{number}"
            if number % PROBE_EVERY == 0:
                time.sleep(max(0, started + number / RATE - time.time()))
                name = f"probe-{number}"
                waiting[name] = time.time()
            emit(number, name)
        rate = RATE * seconds / (time.time() - started)
        done.set()
        watcher.join()
    producer.close()
    worker.finish(terminate=True)
    return statistics.median(delays), statistics.quantiles(delays, n=100)[98], rate
