"""OpenAI's Responses, and the endpoints that count like it: images, audio and realtime."""

from lanemeter.processors.dialects import chat
from lanemeter.processors.dialects.spellings import Dialect, ignored, under
from lanemeter.schemas.codec import Json, dig

_USAGE = {
    "input_tokens": "prompt",
    "output_tokens": "output",
    "total_tokens": "total",
    "prompt_cache_hit_tokens": "cache_read",
    **under("input_tokens_details", chat.PROMPT_DETAILS),
    **under("input_token_details", chat.PROMPT_DETAILS),
    **under("prompt_tokens_details", chat.PROMPT_DETAILS),
    **under("output_tokens_details", chat.OUTPUT_DETAILS),
    **under("output_token_details", chat.OUTPUT_DETAILS),
    "cached_tokens": "cache_read",
    "cache_read_input_tokens": "cache_read",
    "cache_creation_input_tokens": "cache_write",
    "seconds": "audio_time",
    "billable_audio_seconds": "audio_time",
    **chat.TOOLS,
    **chat.MONEY,
    **ignored("context_details output_audio_seconds prompt_cache_miss_tokens"),
}


def _other_models(body: Json) -> list[Json]:
    parts = []
    # The usage does not name the image tool's model. A route's aliases can.
    if "tool_usage" in body and dig(body, "tool_usage", "image_gen", "total_tokens"):
        parts.append({"model": "image_gen", "usage": body["tool_usage"]["image_gen"]})
    if type(svg := body.get("svg_usage")) is dict:
        parts.append({"model": svg.get("model") or "svg", "usage": svg})
    return parts


RESPONSES = Dialect(
    "responses",
    {
        **under("usage", _USAGE),
        "tool_usage.web_search.num_requests": "web_search",
        "tool_usage.file_search.num_requests": "file_search",
        "service_tier": "service_tier",
        **ignored("tool_usage.image_gen"),
    },
    parts=_other_models,
)
