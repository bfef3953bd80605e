"""The published schema of the event: every key, and every spelling that is accepted for it."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from lanemeter.schemas.codec import Json
from lanemeter.schemas.errors import BadEvent
from lanemeter.schemas.event import Origin
from lanemeter.schemas.limits import MAX_LABELS, MAX_TEXT
from lanemeter.schemas.times import to_instant


def _as_text(value: object) -> object:
    if type(value) is str:
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Decimal) else value


def _without_nulls(value: object) -> object:
    return {k: v for k, v in value.items() if v is not None and v != ""} if isinstance(value, dict) else value


def _described(description: str, **limits: Any) -> Any:
    return Field(default=None, description=description, **limits)


def _accepting(read: Callable[[object], object], spellings: Any) -> BeforeValidator:
    return BeforeValidator(read, json_schema_input_type=spellings)


_Short = Annotated[str, Field(max_length=MAX_TEXT)]
Text = Annotated[_Short, _accepting(_as_text, _Short | float | bool)]
Instant = Annotated[datetime, PlainValidator(to_instant, json_schema_input_type=str | float)]
Labels = Annotated[dict[Text, Text], Field(max_length=MAX_LABELS), BeforeValidator(_without_nulls)]


class EventModel(BaseModel):
    """One LLM call as a producer saw it. Unknown keys are ignored."""

    model_config = ConfigDict(title="lanemeter event")

    route: Text = Field(description="Who was called: a provider, or your own name for a deployment.")
    id: Text | None = _described("Set once by the producer. With `time`, it identifies the call.")
    time: Instant | None = _described("RFC 3339 with a time zone, or Unix seconds or milliseconds.")
    model: Text | None = _described("The requested model. Used when the response names none.")
    api: Text | None = _described("The endpoint family, such as `chat` or `batch`.")
    status: int | None = _described("The HTTP status of the response.")
    service_tier: Text | None = _described("The tier, when the response does not say.")
    region: Text | None = _described("The region, when the response does not say.")
    incomplete: bool | None = _described("The response was cut before its end.")
    estimated: bool | None = _described("The counts are someone's guess.")
    origin: Origin | None = _described("`gateway`: re-shaped usage. `cache`: no upstream call was made.")
    gateway: Text | None = _described("The name of whoever sent the event.")
    tenant: Text | None = _described("Who pays.")
    user: Text | None = _described("Who asked.")
    labels: Labels | None = _described("Any further attribution.")
    run_id: Text | None = _described("The agent run that made the call.")
    parent_run_id: Text | None = _described("The run that started that run.")
    headers: dict[str, Any] | None = _described("Response headers that carry usage.")
    response: Any = _described("The body (an object or JSON text), stream text, or a list of stream events.")
    response_base64: str | None = _described("Instead of `response`, for a binary stream.")


def canonical_fields(fields: object) -> Json:
    if not isinstance(fields, dict):
        raise BadEvent("not a JSON object")
    try:
        model = EventModel.model_validate(_without_nulls(fields))
    except ValidationError as error:
        first = error.errors()[0]
        cause = "is missing" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
        raise BadEvent(f"`{first['loc'][0]}` {cause.replace('Input should', 'should')}") from None
    return {key: value for key, value in vars(model).items() if value is not None}
