"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from importlib import import_module

from lanemeter.cli.app import app
from lanemeter.cli.output import say
from lanemeter.schemas.errors import LanemeterError

# Importing one adds its commands.
_COMMAND_MODULES = (
    "files",
    "worker",
    "serve",
    "ledger",
    "report",
    "budgets",
    "demo",
    "replay",
    "explain",
    "prices",
    "status",
    "doctor",
    "erase",
    "reconcile",
    "chargeback",
    "export",
)
_SERVER_EXTRA = {
    "chdb",
    "clickhouse_connect",
    "dateutil",
    "faust",
    "genai_prices",
    "holidays",
    "iso4217",
    "prometheus_client",
    "starlette",
    "uvicorn",
    "uvloop",
}


def main() -> None:
    for module in _COMMAND_MODULES:
        import_module(f"{__name__}.{module}")
    try:
        app(prog_name="lanemeter")
    except LanemeterError as error:
        say(f"lanemeter: {error}")
        sys.exit(1)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _SERVER_EXTRA:
            raise
        say("lanemeter: this command needs the `server` extra: install lanemeter[server]")
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
