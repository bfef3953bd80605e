"""The files in deploy/, checked by their own tools where installed. Nothing here starts a container."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.pipeline import event
from tests.support.process import ROOT

DEPLOY = ROOT / "deploy"
SECRETS = {"CLICKHOUSE_PASSWORD": "a", "LANEMETER_TOKEN": "b", "LANEMETER_READ_TOKEN": "c"}


def tool(name, *arguments, **env):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    env |= {"PATH": os.environ["PATH"]}
    return subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, env=env)


def test_each_alert_fires_for_its_fault_only():
    done = tool("promtool", "test", "rules", ROOT / "tests" / "operations" / "alerts_test.yml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_alerts_use_only_metrics_that_exist():
    source = "".join(file.read_text() for file in (ROOT / "lanemeter").rglob("*.py"))
    names = re.findall(r"lanemeter_(\w+?)(?:_total)?\b", (DEPLOY / "alerts.yml").read_text())
    assert len(names) > 5
    assert [name for name in names if not re.search(rf'"(lanemeter_)?{name}"', source)] == []


def test_compose_needs_every_secret_and_opens_one_port_on_loopback():
    command = (
        "docker-compose",
        "-f",
        DEPLOY / "compose.yml",
        "--env-file",
        os.devnull,
        "config",
        "--format",
        "json",
    )
    for missing in SECRETS:
        assert missing in tool(*command, **SECRETS | {missing: ""}).stderr
    services = json.loads(tool(*command, **SECRETS).stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == [
        "127.0.0.1"
    ]
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]


def test_with_the_images_variables_no_command_falls_back_to_an_embedded_ledger(cli, tmp_path):
    env = dict(re.findall(r"(LANEMETER_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))
    env |= {"LANEMETER_TOKEN": "t", "LANEMETER_HOST": "127.0.0.1"}
    for command in (["ingest", "-"], ["serve"], ["migrate"]):
        assert "LANEMETER_CLICKHOUSE" in cli(*command, stdin=event("a"), env=env, code=2).stderr
    assert not list(tmp_path.iterdir())
