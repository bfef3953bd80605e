"""Remove content from a body, and keep what a parser might need."""

import re
from decimal import Decimal
from typing import Any

from lanemeter.producers.shapes import BODY, HEADER_ENDINGS, NOTHING, NUMBERS, TEXT, USAGE, Shape
from lanemeter.schemas.codec import Json

LENGTH = "#"  # a removed list `queries` leaves its length in `queries#`
UNREADABLE = "?"  # stands for text where a count or an amount should be

_MAX_KEPT_TEXT = 512
_MAX_DEPTH = 16
_NUMBER_TYPES = frozenset({int, bool, float, Decimal})
_NUMBER_TEXT = re.compile(r"[-+.\deE]{1,64}")


def trim_body(body: Json, shape: Shape = BODY, depth: int = 0) -> Json:
    kept: Json = {}
    unlisted = shape.unlisted
    for key, value in body.items():
        kind = type(value)
        rule = shape.get(key, unlisted)
        if kind is str:
            if rule is TEXT:
                if 0 < len(value) <= _MAX_KEPT_TEXT:
                    kept[key] = value
            elif rule is USAGE:
                kept[key] = value if _NUMBER_TEXT.fullmatch(value) else UNREADABLE
            elif key == "error" and value and rule is None:
                kept[key] = True
        elif kind in _NUMBER_TYPES:
            if rule is not NOTHING or (key[-1:] == LENGTH and key[:-1] in shape):
                kept[key] = value
        elif rule is USAGE:
            if value is not None:
                kept[key] = value if kind is dict else UNREADABLE
        elif not value:
            continue
        elif kind is dict:
            if rule is not NOTHING and depth < _MAX_DEPTH:
                if inner := trim_body(value, rule if type(rule) is Shape else NUMBERS, depth + 1):
                    kept[key] = inner
                elif key == "error":
                    kept[key] = True
        elif kind is list:
            if type(rule) is Shape and rule.in_list and depth < _MAX_DEPTH:
                items = [trim_body(item, rule, depth + 1) for item in value if type(item) is dict]
                if any(items):
                    kept[key] = items
                    continue
            if unlisted is None or key in shape:
                kept[key + LENGTH] = len(value)
    return kept


def trim_headers(headers: dict[str, Any]) -> dict[str, str] | None:
    named = ((name.lower(), str(value)) for name, value in headers.items() if value is not None)
    return {name: value[:64] for name, value in named if name.endswith(HEADER_ENDINGS)} or None
