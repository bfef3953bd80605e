"""What one event of a stream says about the stream: its usage, its model and how it ended."""

from typing import Any

from lanemeter.producers.shapes import USAGE_KEYS
from lanemeter.schemas.codec import Json, dig, objects

DONE = "[DONE]"
FINISHED, BROKEN = "finished", "broken"
REALTIME_BILL = "response.done"  # one connection carries many, and each is billed

# Keys under which an event holds the body, or the rest of it.
ENVELOPES = ("message", "response", "interaction", "metadata", "x_groq", "delta")

_ENDINGS = dict.fromkeys(
    (
        "message_stop",
        "message-end",
        "stream-end",
        "response.completed",
        "response.incomplete",
        "response.failed",
        "response.cancelled",
        REALTIME_BILL,
        "interaction.complete",
        "interaction.completed",
        "transcript.text.done",
        "transcription.done",
        "speech.audio.done",
        "image_generation.completed",
        "image_edit.completed",
        "conversation.item.input_audio_transcription.completed",
    ),
    FINISHED,
) | {"error": BROKEN}
_USAGE_KEYS = frozenset({*USAGE_KEYS, "meta", "providerMetadata"})
_STOP_KEYS = ("stop_reason", "completionReason", "amazon-bedrock-invocationMetrics", "promptFeedback")


def ending(event: Json) -> str | None:
    """FINISHED when the usage is final at this event, BROKEN when the stream failed here."""
    if event.get("error"):
        return BROKEN
    kind = event.get("type") or event.get("event_type")
    if type(kind) is str:
        if kind in _ENDINGS:
            return _ENDINGS[kind]
        return FINISHED if event.get("stop_reason") or dig(event, "delta", "stop_reason") else None
    output = event.get("output")
    choices = event.get("choices") or event.get("candidates") or dig(output, "choices") or [output]
    for choice in objects(choices):
        reason = choice.get("finish_reason") or choice.get("finishReason")
        if reason and reason != "null":
            return BROKEN if reason == "error" else FINISHED
    if event.get("done") is True or dig(event, "metadata", "usage") or any(map(event.get, _STOP_KEYS)):
        return FINISHED
    # Usage with no choices and no output is the closing chunk of a chat stream, or Bedrock's metadata.
    running = event.get("choices") or event.get("choices#") or event.get("object") is None
    return FINISHED if event.get("usage") and (not running or "metrics" in event) else None


def bears_usage(event: Json) -> bool:
    """Whether a trimmed event holds usage, or searches that are billed."""
    for holder in (event, *map(event.get, ENVELOPES), *objects(event.get("choices"))):
        if type(holder) is dict and not _USAGE_KEYS.isdisjoint(holder):
            return True
    return any("groundingMetadata" in candidate for candidate in objects(event.get("candidates")))


def served_as(event: Json) -> tuple[Any, Any]:
    """The model and the tier that an event names."""
    body = event.get("response") or event.get("message") or event.get("interaction")
    if type(body) is not dict or "model" not in body:
        body = event
    return body.get("model") or body.get("modelVersion"), body.get("service_tier")


def overlay(earlier: Json, later: Json) -> Json:
    """Later values replace earlier ones field by field. A null or an empty value says nothing."""
    merged = earlier.copy()
    for key, value in later.items():
        if type(value) is dict and type(merged.get(key)) is dict:
            merged[key] = overlay(merged[key], value)
        elif value or value == 0:
            merged[key] = value
    return merged
