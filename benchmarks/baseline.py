"""What a capable engineer would assemble: aiokafka batches, genai-prices and batched inserts.

python -m benchmarks.baseline ((file | nothing) PATH | (kafka | faust) SERVERS TOPIC COUNT | http PORT) FOLDER
"""

import asyncio
import json
import os
import sys
from datetime import datetime
from decimal import Decimal
from uuid import uuid4

from genai_prices import extract_usage

PROVIDERS = {"eu-prod": "azure", "vllm": "openai", "bedrock": "aws", "vertex": "google"}
# The example's declared rates for input, cache reads and output.
DECLARED = {
    ("eu-prod", "gpt-4o-2024-11-20"): (Decimal("2.4"), Decimal("1.2"), Decimal("9.6")),
    ("openai", "gpt-4.1-2025-04-14"): (Decimal(2), Decimal("0.5"), Decimal(8)),
    ("openai", "gpt-4.1"): (Decimal(2), Decimal("0.5"), Decimal(8)),
}
FLAVORS = {
    "chat.completion": "chat",
    "chat.completion.chunk": "chat",
    "response": "responses",
    "list": "embeddings",
}
COLUMNS = {
    "id": "String",
    "time": "DateTime64(3, 'UTC')",
    "route": "String",
    "model": "String",
    "tenant": "String",
    "user": "String",
    "labels": "Map(String, String)",
    "input_tokens": "UInt64",
    "cache_read_tokens": "UInt64",
    "cache_write_tokens": "UInt64",
    "output_tokens": "UInt64",
    "cost": "Nullable(Decimal(38, 18))",
    "usage": "String",
}
BATCH = 20_000


def body_of(response):
    """A stream's usage, from the chunks that have any."""
    if isinstance(response, str):
        response = [json.loads(line[6:]) for line in response.split("\n") if '"usage":{' in line]
    if isinstance(response, dict):
        return response
    body, usage = {}, {}
    for chunk in response:
        if isinstance(chunk, dict):
            chunk = chunk.get("message", chunk)
            body |= chunk
            usage |= chunk.get("usage") or {}
    return body | {"usage": usage}


def priced(event):
    body, route = body_of(event["response"]), event["route"]
    time = datetime.fromisoformat(event["time"])
    provider = PROVIDERS.get(route, route)
    flavor = FLAVORS.get(body.get("object"), "default") if provider != "groq" else "default"
    if route == "bedrock":
        body["model"] = event["model"]
    elif route == "vllm":
        body["model"] = "gpt-4o"  # the extractor raises for a model that it has no price for
    extracted = extract_usage(body, provider_id=provider, api_flavor=flavor)
    usage = extracted.usage
    prompt, read, output = usage.input_tokens or 0, usage.cache_read_tokens or 0, usage.output_tokens or 0
    if rates := DECLARED.get((route, event["model"])):
        cost = ((prompt - read) * rates[0] + read * rates[1] + output * rates[2]) / 10**6
    elif route == "vllm":
        cost = None
    elif route == "openrouter":
        cost = Decimal(str(body["usage"]["cost"]))
    else:
        cost = extracted.calc_price(genai_request_timestamp=time).total_price
    return time, body, (prompt, read, usage.cache_write_tokens or 0, output, cost)


def row_of(line):
    event = json.loads(line)
    time, body, numbers = priced(event)
    raw = json.dumps(body.get("usage") or body.get("usageMetadata"))
    who = (event["tenant"], event["user"], event["labels"])
    return (event["id"], time, event["route"], event["model"], *who, *numbers, raw)


def open_table(folder):
    import clickhouse_connect

    client = clickhouse_connect.get_client(dsn=f"chdb://{folder}")
    columns = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    client.command(f"CREATE TABLE calls ({columns}) ENGINE = ReplacingMergeTree ORDER BY (time, id)")
    context = client.create_insert_context("calls", list(COLUMNS))
    return lambda rows: client.insert(context=context, data=rows) if rows else None


def from_file(path, folder):
    insert, rows = open_table(folder), []
    with open(path, "rb") as file:
        for line in file:
            rows.append(row_of(line))
            if len(rows) == BATCH:
                insert(rows)
                rows = []
    insert(rows)


def from_nothing(path, folder):
    """The limit: ClickHouse loads the JSON by itself, and nothing is priced."""
    import chdb

    columns = (
        "id String, time String, route String, model String, tenant String, user String, response String"
    )
    source = f"SELECT * FROM file('{path}', JSONEachRow, '{columns}')"
    chdb.connect(folder).query(f"CREATE TABLE calls ENGINE = MergeTree ORDER BY (time, id) AS {source}")


async def from_kafka(servers, topic, count, folder):
    from aiokafka import AIOKafkaConsumer

    insert, rows, left = open_table(folder), [], int(count)
    options = {"group_id": uuid4().hex, "auto_offset_reset": "earliest", "enable_auto_commit": False}
    async with AIOKafkaConsumer(topic, bootstrap_servers=servers, **options) as consumer:
        while left > 0:
            # With no bound, pricing one fetch would outlast the group's session.
            for records in (await consumer.getmany(timeout_ms=300, max_records=20)).values():
                rows += [row_of(line) for record in records for line in record.value.split(b"\n")]
            if len(rows) >= min(BATCH, left):
                await asyncio.to_thread(insert, rows)
                await consumer.commit()
                rows, left = [], left - len(rows)


async def from_faust(servers, topic, count, folder):
    import faust

    insert, done = open_table(folder), asyncio.Event()
    app = faust.App(
        f"faust-{uuid4().hex}",
        broker=f"kafka://{servers}",
        value_serializer="raw",
        datadir=f"{folder}/faust",
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
    )

    @app.agent(app.topic(topic))
    async def price(stream):
        left = int(count)
        async for lines in stream.take(4000, within=1):
            await asyncio.to_thread(insert, [row_of(line) for line in lines])
            if (left := left - len(lines)) <= 0:
                done.set()

    await app.start()
    await done.wait()
    os._exit(0)


def from_http(port, folder):
    """Like lanemeter, it answers after the insert, and requests that wait share one."""
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    insert, pending, writing = open_table(folder), [], asyncio.Lock()

    async def take(request):
        pending.extend(map(row_of, (await request.body()).splitlines()))
        async with writing:
            rows, pending[:] = pending[:], []
            await asyncio.to_thread(insert, rows)
        return Response()

    app = Starlette(routes=[Route("/v1/events", take, methods=["POST"])])
    uvicorn.run(app, port=int(port), log_level="warning")


if __name__ == "__main__":
    import uvloop

    work = globals()[f"from_{sys.argv[1]}"](*sys.argv[2:])
    if work is not None:
        uvloop.run(work)
