"""Normalise and price a trimmed event, in one process."""

import json

from benchmarks import baseline
from benchmarks.measure import in_process
from benchmarks.workloads import CONFIG, raw_lines, trimmed
from lanemeter.processors.meter import Meter
from lanemeter.processors.parallel import collect_garbage_rarely
from lanemeter.schemas.config import load_config
from lanemeter.schemas.event import parse_event


def pricing_row(mix, count):
    """Microseconds from a line of JSON to a cost: ours, and the baseline's."""
    collect_garbage_rarely()
    lines = list(map(trimmed, raw_lines(count, mix)))
    meter = Meter(load_config(CONFIG))

    def ours(line):
        event = parse_event(line)
        meter.price(event, event.time)

    def theirs(line):
        baseline.priced(json.loads(line))

    return tuple(in_process(work, lines) / count * 1e6 for work in (ours, theirs))
