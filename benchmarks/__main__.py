"""Run every benchmark and print ratios that were taken side by side: python -m benchmarks [ROWS...]"""

import argparse
import logging
import tempfile
from pathlib import Path

from benchmarks import attachments, reports
from benchmarks.latency import emit_to_visible
from benchmarks.pipelines import Workload, kafka_flags
from benchmarks.pricing import litellm_row, pricing_row
from benchmarks.scale import at_scale
from benchmarks.workloads import MIXES
from lanemeter.sinks.ledger import Ledger
from tests.support.kafka import Broker

SMALL = 1000


def show(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def pricing(options, folder, servers):
    def compare(title, ours, theirs):
        show(f"price, {title}", f"{ours:.1f} µs", f"{theirs:.0f} µs", f"{theirs / ours:.1f}×")

    for mix in options.mix or MIXES:
        for count in (200, 10_000):
            compare(f"{mix}, {count:,} events", *pricing_row(mix, count))
        compare(f"{mix}, one event at a time", *pricing_row(mix, 2000, batch=1))
    compare("against LiteLLM", *litellm_row())


def pipelines(options, folder, servers):
    for mix in options.mix or MIXES:
        small, large = (Workload(folder, servers, mix, count) for count in (SMALL, options.events))

        def measure(contender, sizes=(small, large)):
            contender(sizes[0])  # compiles what it imports, and reads it into the page cache
            return [contender(size) for size in sizes]

        def each(used, added=large.count - small.count):
            """CPU for each further event, which leaves out what starting the process costs."""
            return (used[1].cpu - used[0].cpu) / added * 1e6

        def compare(title, ours, theirs, mix=mix):
            show(
                f"{title}, {mix}",
                f"{each(ours):.1f} µs",
                f"{each(theirs):.1f} µs",
                f"{each(theirs) / each(ours):.1f}×",
                f"small {ours[0].wall:.1f} s against {theirs[0].wall:.1f} s",
                f"large {ours[1].wall:.1f} s against {theirs[1].wall:.1f} s",
            )

        worker = measure(lambda w: w.worker(w.packed))
        compare("worker, packed", worker, measure(lambda w: w.plain_kafka(w.packed)))
        compare("two workers against one", measure(lambda w: w.worker(w.packed, workers=2)), worker)
        plain_faust = measure(lambda w: w.plain_kafka(w.single, "faust"))
        compare(
            "worker, one event a record, against plain Faust",
            measure(lambda w: w.worker(w.single)),
            plain_faust,
        )
        compare("POST /v1/events", measure(Workload.collector), measure(Workload.plain_collector))
        compare(
            "ingest, with content", measure(lambda w: w.ingest(w.raw)), measure(lambda w: w.plain_file(w.raw))
        )
        ingest = measure(lambda w: w.ingest(w.trimmed))
        compare("ingest, trimmed", ingest, measure(lambda w: w.plain_file(w.trimmed)))
        compare("ingest, trimmed, against ClickHouse alone", ingest, measure(Workload.clickhouse_alone))
        compare("replay from the ledger, against ingest", measure(Workload.replay), ingest)
        from_topic = measure(lambda w: w.replay("--source", "topic", *kafka_flags(w.packed)))
        compare("replay from the topic, against ingest", from_topic, ingest)


def attached(options, folder, servers):
    for title, row in (
        ("emit, against LiteLLM's cost", attachments.emit_row),
        ("transport", attachments.transport_row),
    ):
        ours, theirs = row()
        show(title, f"{ours:.1f} µs", f"{theirs:.0f} µs", f"{ours / theirs:.1%}")


def latency(options, folder, servers):
    median, p99, rate = emit_to_visible(servers, folder / "ledger")
    show(f"emit to SQL at {rate:,.0f} events/s", f"median {median:.2f} s", f"p99 {p99:.2f} s")


def scale(options, folder, servers):
    for count in options.scale:
        (folder / str(count)).mkdir()
        used, disk = at_scale(servers, folder / str(count), count)
        for name, u in used.items():
            show(
                f"{name}, {count:,} events",
                f"{u.memory / 1e6:.0f} MB",
                f"{u.cpu / count * 1e6:.1f} µs",
                f"{u.wall:.0f} s",
            )
        show(f"disk, {count:,} events", f"{disk:.0f} bytes a call")


def queries(options, folder, servers):
    with Ledger(f"chdb://{folder}") as ledger:
        reports.fill(ledger, options.calls)
        for question, (ours, theirs) in reports.timings_of(ledger).items():
            show(question, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×")
        show("a look-up by id", f"{reports.share_read_by_id(ledger):.3%} of the rows")


def main():
    rows = {row.__name__: row for row in (pricing, pipelines, attached, latency, scale, queries)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(rows))
    parser.add_argument("--mix", action="append", choices=MIXES)
    parser.add_argument("--events", type=int, default=300_000, help="the large input of each pipeline")
    parser.add_argument("--scale", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--calls", type=int, default=50_000_000, help="in the ledger that is queried")
    options = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with Broker() as broker:
        for name in options.rows or rows:
            with tempfile.TemporaryDirectory(prefix="lanemeter-") as folder:
                rows[name](options, Path(folder), broker.servers)


if __name__ == "__main__":
    main()
