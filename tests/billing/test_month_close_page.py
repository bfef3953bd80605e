"""docs/month-close.md, run from top to bottom on the example data."""

import os
import re
import shutil
import subprocess
import sys

from tests.billing.books import config_of
from tests.support.process import ROOT

PAGE = (ROOT / "docs" / "month-close.md").read_text()


def steps():
    """Each command, with the lines of its output that the page shows."""
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.S):
        for first, more, shown in re.findall(r"^\$ (.*\n)((?:> .*\n)*)((?:(?!\$ ).*\n)*)", block, re.M):
            yield first + re.sub(r"(?m)^> ", "", more), shown.splitlines()


def test_the_commands_print_what_the_page_shows(tmp_path):
    for name in ("calls.jsonl", "lanemeter.toml", "openai-costs.csv"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LANEMETER_")}
    environment |= {"PYTHONPATH": str(ROOT), "PYTHON": sys.executable}
    codes = []
    for command, shown in steps():
        script = f'lanemeter() {{ "$PYTHON" -m lanemeter "$@" 2>&1; }}\n{command}'
        done = subprocess.run(
            ["bash", "-c", script], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
        )
        assert [line for line in shown if line not in ("...", *done.stdout.splitlines())] == [], done.stdout
        codes.append(done.returncode)
    assert codes == [0, 1] + [0] * 14  # only the first reconcile is beyond its tolerance


def test_the_tariff_is_valid():
    (text,) = re.findall(r"```toml\n(.*?)```", PAGE, re.S)
    assert config_of(text).chargeback.tariff
