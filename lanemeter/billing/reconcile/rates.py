"""Find the rate that a bill implies, also when it has only money.

A wrong rate makes a difference in proportion to one lane's tokens, day after day. Missing calls do not.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import ROUND_HALF_EVEN, Decimal
from math import prod
from typing import NamedTuple

from lanemeter.billing.bills.bill import ALL
from lanemeter.billing.currencies import ZERO

_COINCIDENCE = Decimal("0.01")  # the most likely that days may be to agree by chance


class Basis:
    """Our tokens in each lane, by the price of one."""

    def __init__(self) -> None:
        self.lanes: dict[str, Counter[Decimal]] = defaultdict(Counter)

    def add(self, lane: str, tokens: int, price: Decimal) -> None:
        self.lanes[lane][price] += tokens

    def weight(self, lane: str, usual: Decimal) -> Decimal:
        """The lane's tokens, counted as tokens at the usual price: a batch at half price counts half."""
        if lane == ALL:
            return sum((p * n for prices in self.lanes.values() for p, n in prices.items()), ZERO)
        prices = self.lanes.get(lane, Counter())
        return sum((p * n for p, n in prices.items()), ZERO) / usual if usual else Decimal(prices.total())


class Observation(NamedTuple):
    day: int
    difference: Decimal
    slack: Decimal
    basis: Basis

    @property
    def matches(self) -> bool:
        return abs(self.difference) <= self.slack

    @property
    def vagueness(self) -> Decimal:
        """How likely the difference is to fit any given rate by chance."""
        return min(Decimal(1), 2 * self.slack / abs(self.difference))


class Rate(NamedTuple):
    """The price of one unit, by us and by the bill. For all lanes at once, ours is 1."""

    lane: str
    ours: Decimal
    implied: Decimal

    def difference(self, basis: Basis) -> Decimal:
        return (self.implied - self.ours) * basis.weight(self.lane, self.ours)


def simplest(low: Decimal, high: Decimal) -> Decimal:
    """The number with the fewest digits that the file's rounding allows."""
    middle = (low + high) / 2
    steps = (Decimal(1).scaleb(-places) for places in range(30))
    return next((n for step in steps if low <= (n := middle.quantize(step, ROUND_HALF_EVEN)) <= high), middle)


def usual_price(lane: str, observations: Sequence[Observation]) -> Decimal:
    prices = sum((each.basis.lanes.get(lane, Counter()) for each in observations), Counter[Decimal]())
    return Decimal(1) if lane == ALL or not prices else prices.most_common(1)[0][0]


def _possible(lane: str, seen: Observation, usual: Decimal) -> tuple[Decimal, Decimal] | None:
    """The lowest and highest rate with which the lane alone would make this difference."""
    if not (weight := seen.basis.weight(lane, usual)):
        return None
    return usual + (seen.difference - seen.slack) / weight, usual + (seen.difference + seen.slack) / weight


def implied_by(lane: str, seen: Observation, usual: Decimal) -> Rate | None:
    possible = _possible(lane, seen, usual)
    return Rate(lane, usual, simplest(*possible)) if possible else None


def fitted_rates(observations: Sequence[Observation]) -> dict[int, Rate]:
    """The rate of each observation, by its place, that shares one with others beyond coincidence."""
    found: dict[int, Rate] = {}
    left = {place: each for place, each in enumerate(observations) if not each.matches}
    lanes = sorted({lane for each in observations for lane in each.basis.lanes})
    usual = {lane: usual_price(lane, observations) for lane in ([ALL, *lanes] if len(lanes) > 1 else lanes)}
    while fits := [fit for lane, price in usual.items() for fit in _fits(lane, price, left)]:
        places, rate = max(fits, key=lambda fit: len(fit[0]))
        for place in places:
            found[place] = rate
            del left[place]
    return found


def _fits(
    lane: str, usual: Decimal, observations: dict[int, Observation]
) -> Iterator[tuple[list[int], Rate]]:
    ranges = {place: r for place, seen in observations.items() if (r := _possible(lane, seen, usual))}
    for point, _ in ranges.values():
        places = [place for place, (low, high) in ranges.items() if low <= point <= high]
        high = min(ranges[place][1] for place in places)
        chances = sorted(observations[place].vagueness for place in places)
        if len(places) > 1 and high >= 0 and prod(chances[1:], start=Decimal(1)) <= _COINCIDENCE:
            yield places, Rate(lane, usual, simplest(max(point, ZERO), high))
