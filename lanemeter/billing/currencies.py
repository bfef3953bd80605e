"""Currencies, and rounding to their smallest coin."""

from collections.abc import Sequence
from decimal import Decimal
from math import floor

from iso4217 import Currency

ZERO = Decimal(0)
_PLACES: dict[str, int] = {each.code: each.exponent for each in Currency if each.exponent is not None}
NATIONAL = sorted(_PLACES)


def unit_named(name: str) -> str:
    """`usd` is USD. A unit that is no currency, such as `credits`, keeps its spelling."""
    return name.upper() if name.upper() in _PLACES else name


def coin(currency: str) -> Decimal:
    return Decimal(1).scaleb(-_PLACES.get(unit_named(currency), 2))


def apportion(amounts: Sequence[Decimal], total: Decimal, step: Decimal) -> list[Decimal]:
    """Round each amount to the step so that they add up to the total. The largest remainders round up."""
    steps = [floor(amount / step) for amount in amounts]
    each, extra = divmod(int(total / step) - sum(steps), len(steps))
    by_remainder = sorted(range(len(steps)), key=lambda i: steps[i] * step - amounts[i])
    for rank, index in enumerate(by_remainder):
        steps[index] += each + (rank < extra)
    return [count * step for count in steps]
