"""Exact amounts."""

from decimal import ROUND_HALF_EVEN, Context, Decimal

PLACES = 18
ATTO = Decimal(1).scaleb(-PLACES)
EXACT = Context(prec=80, rounding=ROUND_HALF_EVEN)  # the caller's own context must not round our money


def plain(amount: Decimal) -> str:
    """Decimal text with no exponent and no trailing zeros."""
    return format(amount.normalize(EXACT), "f") if amount else "0"
