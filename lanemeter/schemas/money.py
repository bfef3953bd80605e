"""Exact amounts."""

from decimal import ROUND_HALF_EVEN, Context, Decimal
from typing import Any

PLACES = 18
ATTO = Decimal(1).scaleb(-PLACES)
EXACT = Context(prec=80, rounding=ROUND_HALF_EVEN)  # the caller's own context must not round our money


def plain(amount: Decimal) -> str:
    """Decimal text with no exponent and no trailing zeros."""
    return format(amount.normalize(EXACT), "f") if amount else "0"


class Fixed(Decimal):
    """An amount that was rounded to a coin, and keeps its trailing zeros when it is printed."""


def exact(value: Any) -> Any:
    """A value for JSON, with every amount as decimal text."""
    if isinstance(value, Decimal):
        return format(value, "f") if isinstance(value, Fixed) else plain(value)
    if isinstance(value, dict):
        return {key: exact(inner) for key, inner in value.items()}
    return [exact(inner) for inner in value] if isinstance(value, list | tuple) else value
