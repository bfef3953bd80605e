"""What a process and its children used."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

LANEMETER = [sys.executable, "-m", "lanemeter"]
BASELINE = [sys.executable, "-m", "benchmarks.baseline"]


class Used(NamedTuple):
    cpu: float  # seconds, with the embedded ClickHouse and every child
    wall: float
    memory: int  # the peak of the processes' summed resident size, in bytes


class Measured:
    """A running process. ClickHouse's merges count for as long as it lives."""

    def __init__(self, *command, **options):
        self._started = time.monotonic()
        self._peak = 0
        env = {key: value for key, value in os.environ.items() if not key.startswith("LANEMETER_")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would be timed with its compiling
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        root = Path(__file__).parents[1]
        self.process = subprocess.Popen(list(map(str, command)), cwd=root, env=env, **quiet | options)

    def sample(self):
        with suppress(psutil.Error):
            parent = psutil.Process(self.process.pid)
            family = [parent, *parent.children(recursive=True)]
            self._peak = max(self._peak, sum(member.memory_info().rss for member in family))

    def finish(self, terminate=False):
        if terminate:
            self.process.terminate()
        while not (ended := os.wait4(self.process.pid, os.WNOHANG))[0]:
            self.sample()
            time.sleep(0.05)
        _, status, usage = ended
        self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.process.returncode not in (0, -15):
            raise RuntimeError(f"{self.process.args} failed:\n{self.process.stderr.read().decode()[-2000:]}")
        return Used(usage.ru_utime + usage.ru_stime, time.monotonic() - self._started, self._peak)


def run(*command):
    return Measured(*command).finish()


def side_by_side(*contenders, rounds=7):
    """The median CPU seconds of each function. They take turns, so that a busy spell slows them alike."""

    def seconds(work):
        started = time.process_time()
        work()
        return time.process_time() - started

    _warming_up, *timed = ([seconds(work) for work in contenders] for _ in range(rounds + 1))
    return [median(times) for times in zip(*timed, strict=True)]


def sql(folder, query):
    command = [*LANEMETER, "sql", query, "--clickhouse", f"chdb://{folder}"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
