"""A callback for LiteLLM's SDK and proxy.

Calls are metered from the wire. LiteLLM's own record is used only for those that never crossed it: hits in
its cache, and providers that it reaches by other means than httpx.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger

from lanemeter.producers.context import combine, current_attribution
from lanemeter.producers.litellm_records import address_of, call_of, caller_of, deployment_of
from lanemeter.producers.litellm_wire import listen
from lanemeter.producers.producer import Producer, shared_producer
from lanemeter.producers.recording import Recording
from lanemeter.schemas.codec import Json

# Our notes in a call's details. They are plain data, because other callbacks copy and serialise them.
_ATTRIBUTION = "lanemeter_attribution"
_LAST_ATTEMPT = "lanemeter_last_attempt"
_EMITTED = "lanemeter_emitted"


class LiteLLMCallback(CustomLogger):
    """Add one to `litellm.callbacks`. `keys` go into each event."""

    def __init__(self, producer: Producer | None = None, **keys: Any) -> None:
        super().__init__()
        self._producer = producer or shared_producer()
        self._keys = {"gateway": "litellm", **keys}
        listen(_recorder)

    def log_pre_api_call(self, model: Any, messages: Any, kwargs: Json) -> None:
        kwargs.setdefault(_ATTRIBUTION, current_attribution())  # the rest may happen later, or elsewhere

    def log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        # Had the last attempt on the wire failed, this success would have come by another way.
        attempt = kwargs.get(_LAST_ATTEMPT)
        if attempt is None or attempt.get("status", 0) >= 400 or kwargs.get("cache_hit"):
            self._emit_record(kwargs)

    def log_failure_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        if _LAST_ATTEMPT not in kwargs:
            self._emit_record(kwargs)

    async def async_log_success_event(
        self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        self.log_success_event(kwargs, response_obj, start_time, end_time)

    async def async_log_failure_event(
        self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        self.log_failure_event(kwargs, response_obj, start_time, end_time)

    def _record(self, calls: list[Json], request: Any, found: Json) -> Recording:
        details = calls[0]
        address = address_of(details)
        if (
            request.url.host in address.lower() or not address
        ):  # else a hook's own call, such as a guardrail's
            found = combine(found, deployment_of(details))
        recording = Recording(self._producer, combine(found, self._known(calls)))
        for call in calls:  # a call that LiteLLM translates to another API is logged at both levels
            call[_LAST_ATTEMPT] = recording.keys
        return recording

    def _emit_record(self, details: Json) -> None:
        try:
            keys = call_of(details)
            if keys and details.get(_EMITTED) != keys["id"]:  # the sync and the async hook may both fire
                details[_EMITTED] = keys["id"]
                keys = combine(combine(keys, deployment_of(details)), self._known([details]))
                self._producer.submit(keys, current_attribution())
        except Exception as error:
            self._producer.warn(f"could not read LiteLLM's record of a call: {type(error).__name__}")

    def _known(self, calls: list[Json]) -> Json:
        keys: Json = self._keys
        for details in reversed(calls):
            keys = combine(combine(keys, details.get(_ATTRIBUTION, {})), caller_of(details))
        return keys


def _recorder(calls: list[Json]) -> Callable[[Any, Json], Recording] | None:
    for callback in litellm.logging_callback_manager.get_custom_loggers_for_type(LiteLLMCallback):
        if isinstance(callback, LiteLLMCallback):
            return partial(callback._record, calls)
    return None
