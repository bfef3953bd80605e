"""worker."""

import typer

from lanemeter.cli.app import command
from lanemeter.cli.options import ConfigOptions, KafkaOptions, LedgerOptions


@command()
def worker(config: ConfigOptions, store: LedgerOptions, broker: KafkaOptions) -> None:
    """Price the events in Kafka and store them. Start more workers to scale out."""
    settings = broker.required()
    if not store.clickhouse:
        raise typer.BadParameter(
            "a worker commits offsets, so it needs to be told where the ledger is: "
            "pass --clickhouse, which may be chdb:///folder"
        )
    import asyncio
    import logging
    import signal

    import uvloop

    from lanemeter.processors.live_config import LiveMeter
    from lanemeter.processors.parallel import collect_garbage_rarely
    from lanemeter.processors.worker import Worker

    logging.basicConfig(level=logging.WARNING)
    collect_garbage_rarely()
    meter = LiveMeter(config.path)

    async def work() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await Worker(settings, ledger, meter).run(stop)

    with store.open(create=True) as ledger:
        uvloop.new_event_loop().run_until_complete(work())
