"""Says what every LLM call cost."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lanemeter.producers.asgi import Middleware
    from lanemeter.producers.context import attribution
    from lanemeter.producers.litellm_callback import LiteLLMCallback as LiteLLMCallback
    from lanemeter.producers.producer import Producer
    from lanemeter.producers.transports import attach, transport

__all__ = ["Middleware", "Producer", "attach", "attribution", "transport"]  # those that need no other library

_MODULES = {
    "LiteLLMCallback": "litellm_callback",
    "Middleware": "asgi",
    "Producer": "producer",
    "attach": "transports",
    "attribution": "context",
    "transport": "transports",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"lanemeter.producers.{_MODULES[name]}"), name)
    return globals()[name]
