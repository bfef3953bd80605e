"""Make events of what people already have: bare bodies, saved streams, batch results and Bedrock's logs."""

from collections.abc import Iterator
from typing import IO, Any

from lanemeter.processors.chunks import CHUNK_BYTES, Chunk, chunks
from lanemeter.processors.identity import digest
from lanemeter.producers.framing import aws_event_stream, framing_of, server_sent_events
from lanemeter.producers.stream_events import ending
from lanemeter.producers.streams import ResponseTrimmer
from lanemeter.schemas.codec import Json, dig, encode, objects, parse

_STREAM_STARTS = ("message_start", "message-start", "response.created")


def saved_chunks(source: str, file: IO[bytes], route: str | None, model: str | None) -> Iterator[Chunk]:
    """Chunks of events. Without a route, only Bedrock's logs say enough to be converted."""
    start = file.read(4096)
    known = {"route": route, "model": model}
    framing = framing_of(start.removeprefix(b"\xef\xbb\xbf").lstrip())
    if framing in (server_sent_events, aws_event_stream) and route:
        return iter([Chunk(source, [1], encode(known | _whole_stream(start, file)))])
    if route or b'"ModelInvocationLog"' in start:
        return _converted(chunks(source, file, start), known)
    return chunks(source, file, start)


def _whole_stream(piece: bytes, file: IO[bytes]) -> Json:
    trimmer, hashed = ResponseTrimmer(), digest()
    while piece:
        trimmer.feed(piece)
        hashed.update(piece.translate(None, b"\r\n\xef\xbb\xbf"))
        piece = file.read(CHUNK_BYTES)
    # The hash tells apart two streams that trim to the same.
    return {"response": trimmer.finish(), "hash": hashed.hexdigest()}


def _converted(source: Iterator[Chunk], known: Json) -> Iterator[Chunk]:
    stream: list[Json] = []  # the events so far of a stream that was saved as lines or as an array
    stream_start = 0
    for chunk in source:
        made: list[tuple[int, Any]] = []
        for number, line in zip(chunk.numbers, chunk.lines.split(b"\n"), strict=True):
            value = parse(line)
            if type(value) is not dict:
                made.append((number, line))  # to be rejected for what it is
                continue
            if stream and _continues(stream, value):
                stream.append(value)
                continue
            if stream:
                made.append((stream_start, known | {"response": stream}))
                stream = []
            if _starts_stream(value):
                stream, stream_start = [value], number
            else:
                made.append((number, _event(value, line, known)))
        if made:
            lines = b"\n".join(event if type(event) is bytes else encode(event) for _, event in made)
            yield chunk._replace(numbers=[number for number, _ in made], lines=lines)
    if stream:
        yield chunk._replace(numbers=[stream_start], lines=encode(known | {"response": stream}))


def _starts_stream(value: Json) -> bool:
    return (
        str(value.get("object")).endswith(".chunk")
        or value.get("type") in _STREAM_STARTS
        or value.get("done") is False
        or (bool(objects(value.get("candidates"))) and not ending(value))
    )


def _continues(stream: list[Json], value: Json) -> bool:
    first_id, next_id = (event.get("id") or event.get("responseId") for event in (stream[0], value))
    if "route" in value or value.get("type") in _STREAM_STARTS:
        return False
    if first_id and next_id:
        return bool(first_id == next_id)
    return not ending(stream[-1]) or value.get("type") == "message_stop" or value.get("choices") == []


def _event(value: Json, line: bytes, known: Json) -> Json | bytes:
    if "route" in value:
        return line
    if value.get("schemaType") == "ModelInvocationLog":
        return _from_bedrock_log(value, known["route"] or "bedrock")
    if not known["route"]:
        return line
    return known | {"response": value}


def _from_bedrock_log(log: Json, route: str) -> Json:
    headers = {
        "x-amzn-bedrock-input-token-count": dig(log, "input", "inputTokenCount"),
        "x-amzn-bedrock-cache-read-input-token-count": dig(log, "input", "cacheReadInputTokenCount"),
        "x-amzn-bedrock-cache-write-input-token-count": dig(log, "input", "cacheWriteInputTokenCount"),
        "x-amzn-bedrock-output-token-count": dig(log, "output", "outputTokenCount"),
    }
    return {
        "route": route,
        "id": log.get("requestId"),
        "time": log.get("timestamp"),
        "model": log.get("modelId"),
        "user": dig(log, "identity", "arn"),
        "labels": log.get("requestMetadata"),
        "headers": headers,
        # A large body is in a file of its own. The counts above stand in for it.
        "response": {"error": True} if log.get("errorCode") else dig(log, "output", "outputBodyJson"),
    }
