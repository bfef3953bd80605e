"""Run the lanemeter command as a user would."""

import os
import subprocess
import sys

from tests.support.process import ROOT, Background


class Cli:
    def __init__(self, folder, logs):
        self._folder = folder
        self._logs = logs
        self._started = []
        self.env = {}  # for every command

    def __call__(self, *args, stdin=None, env=None, code=0):
        """Run to the end and check the exit code, unless `code` is None. `stdin` is text or bytes."""
        done = subprocess.run(
            _command(args),
            input=stdin.encode() if isinstance(stdin, str) else stdin or b"",
            capture_output=True,
            cwd=self._folder,
            env=_environment(self.env | (env or {})),
            timeout=300,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert code in (None, done.returncode), f"exit code {done.returncode}, not {code}:\n{done.stderr}"
        return done

    def start(self, *args, env=None):
        log = self._logs / f"{len(self._started)}.log"
        self._started.append(
            Background(_command(args), log, cwd=self._folder, env=_environment(self.env | (env or {})))
        )
        return self._started[-1]

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
            print(process.output())  # pytest shows it when the test failed


def _command(args):
    return [sys.executable, "-m", "lanemeter", *map(str, args)]


def _environment(extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LANEMETER_")}
    # The path makes a copy of the tree test its own code, whichever one is installed.
    ours = {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    return inherited | ours | {name: str(value) for name, value in (extra or {}).items()}
