"""Line up the bill and the ledger at the finest grain that both have."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal

from lanemeter.billing.bills.bill import ALL, OTHER, REQUESTS
from lanemeter.billing.currencies import ZERO
from lanemeter.billing.reconcile.billed import Billed
from lanemeter.billing.reconcile.metered import Metered
from lanemeter.billing.reconcile.rates import Basis
from lanemeter.schemas.lanes import FEE_LANES, LANES, MEASURE_LANES, TOKEN_LANES

MAIN = frozenset({"input", "cache_read", "cache_write", "output"})
_FEES = FEE_LANES.keys() - {"request"}
_IMAGES = {"input_image", "cache_read_image", "output_image"}  # most responses do not count them apart

Key = tuple[int, str, str]  # day, model and lane


@dataclass
class Tokens:
    """One lane of one model within a cell."""

    billed: Decimal = ZERO
    priced: int = 0
    unpriced: int = 0
    cost: Decimal = ZERO
    usual: "Prices | None" = None

    @property
    def surplus(self) -> Decimal:
        return self.billed - self.priced - self.unpriced

    @property
    def price(self) -> Decimal | None:
        """That day's average, or else that of the whole period."""
        if self.priced:
            return self.cost / self.priced
        return self.usual.cost / self.usual.tokens if self.usual and self.usual.tokens else None


@dataclass
class Prices:
    """What one lane of one model cost us over the whole period."""

    tokens: int = 0
    cost: Decimal = ZERO
    seen: set[Decimal] = field(default_factory=set)


@dataclass
class Cell:
    day: int
    model: str
    lane: str
    billed: Decimal | None  # None when no file has that day's costs
    slack: Decimal = ZERO
    on_bill: bool = False
    counted: bool = False  # whether the bill's token counts are known
    ours: Decimal = ZERO
    reported: bool = False
    tokens: dict[tuple[str, str], Tokens] = field(default_factory=dict)
    basis: Basis = field(default_factory=Basis)
    # These are about the cell's model on that day, whatever the lane.
    calls: int = 0
    unpriced_calls: int = 0
    blind_calls: int = 0
    billed_calls: Decimal | None = None
    dearest: Decimal | None = None


def folded(lane: str, known: Collection[str]) -> str:
    """The lane that a file with these lanes counts this one in."""
    while lane not in known and lane in LANES and (within := LANES[lane].within):
        lane = within
    return lane


class _Grain:
    def __init__(self, billed: Billed, calls: list[Metered]) -> None:
        self._billed = billed
        self._counted = {item.lane for item in billed.counts}
        self._named: dict[str, set[str]] = defaultdict(set)
        for item in billed.costs or billed.counts:
            self._named[item.model].add(item.lane)
        self._main = (MAIN & self._counted) | {"input", "output"} if billed.counts else MAIN
        self._lane_days = {item.day for item in billed.costs if item.lane not in (ALL, OTHER)}
        self._lane_days |= billed.count_days - billed.cost_days
        self._whole = {(item.day, item.model) for item in billed.costs if item.lane == ALL}
        # A reported charge, or a price by the minute or the page, has no lane in common with a bill.
        self._whole |= {
            (g.day, g.model) for g in calls if g.reported or not MEASURE_LANES.keys().isdisjoint(g.prices)
        }
        self._modelless = {item.day for item in billed.counts if item.model == ALL and item.lane not in _FEES}
        self._counted_models = {(item.day, item.model) for item in billed.counts}
        self._billed_models = {(item.day, item.model) for item in billed.costs}

    def key(self, day: int, model: str, lane: str) -> Key:
        if lane == OTHER:
            return day, model, lane
        if (day, ALL) in self._whole and (day, ALL) in self._billed_models:
            return day, ALL, ALL
        if day in self._modelless and day not in self._billed.cost_days:
            model = ALL
        if day not in self._lane_days or (day, model) in self._whole:
            return day, model, ALL
        if lane in _FEES:
            return day, ALL, lane
        named = self._named[model] if self._billed.costs else self._named[model] - _IMAGES
        return day, model, folded(lane, self._main | named)

    def part(self, key: Key, model: str, lane: str) -> tuple[str, str] | None:
        """Where within its cell a count belongs. None for a lane that the bill does not count."""
        if key[2] != ALL:
            return key[1:]
        lane = folded(lane, self._main | (self._counted & {"cache_write_1h"}))
        if self._billed.counts and lane not in TOKEN_LANES and lane not in self._counted:
            return None
        return ALL if key[0] in self._modelless and key[1] == ALL else model, lane

    def is_counted(self, day: int, model: str, lane: str) -> bool:
        if day not in self._billed.count_days or lane == OTHER:
            return False
        if lane not in TOKEN_LANES and lane != ALL:
            return lane in self._counted
        # A usage report may leave out a kind of model, as OpenAI's for completions leaves out embeddings.
        is_absent = (day, model) not in self._billed_models and day not in self._modelless
        return model == ALL or (day, model) in self._counted_models or is_absent


def line_up(billed: Billed, calls: list[Metered]) -> list[Cell]:
    grain = _Grain(billed, calls)
    cells: dict[Key, Cell] = {}
    usual: dict[tuple[str, str], Prices] = defaultdict(Prices)

    def cell_of(day: int, model: str, lane: str) -> Cell:
        if (key := grain.key(day, model, lane)) not in cells:
            cells[key] = Cell(*key, ZERO if day in billed.cost_days else None, counted=grain.is_counted(*key))
        return cells[key]

    def tokens_of(cell: Cell, model: str, lane: str) -> Tokens:
        part = grain.part((cell.day, cell.model, cell.lane), model, lane)
        return cell.tokens.setdefault(part, Tokens(usual=usual[part])) if part else Tokens(usual=Prices())

    for item in billed.costs:
        cell = cell_of(item.day, item.model, item.lane)
        cell.billed, cell.slack, cell.on_bill = (
            (cell.billed or ZERO) + item.amount,
            cell.slack + item.slack,
            True,
        )
    for item in billed.counts:
        if item.amount and item.lane != REQUESTS:
            cell = cell_of(item.day, item.model, item.lane)
            # Counts with no model say nothing about costs that have one.
            if item.model or cell.on_bill or cell.billed is None:
                tokens_of(cell, item.model, item.lane).billed += item.amount
    for group in calls:
        rest, all_tokens = group.cost or ZERO, sum(group.lanes.values())
        for lane, count in group.lanes.items():
            cell = cell_of(group.day, group.model, lane)
            tokens = tokens_of(cell, group.model, lane)
            price = (group.cost or ZERO) / all_tokens if group.reported else group.prices.get(lane)
            if price is None:
                tokens.unpriced += count
                continue
            assert tokens.usual is not None
            tokens.priced, tokens.cost = tokens.priced + count, tokens.cost + price * count
            tokens.usual.tokens, tokens.usual.cost = (
                tokens.usual.tokens + count,
                tokens.usual.cost + price * count,
            )
            tokens.usual.seen.add(price)
            if not group.reported:
                cost = (price * count).quantize(Decimal("1e-18"))
                cell.ours, rest = cell.ours + cost, rest - cost
                cell.basis.add(cell.lane or folded(lane, MAIN | {"cache_write_1h"}), count, price)
        if rest or group.reported or not group.lanes:
            # A reported charge, or what was lost in rounding each call to 18 places.
            cell = cell_of(group.day, group.model, next(iter(group.lanes), "input"))
            cell.ours, cell.reported = cell.ours + rest, cell.reported or group.reported

    _add_calls(cells.values(), billed, calls)
    counted_models = {ALL} | {item.model for item in billed.counts}
    for cell in cells.values():
        cell.slack = max(cell.slack, billed.slack, cell.ours.scaleb(-12))
        for (model, _), tokens in cell.tokens.items():
            if (
                cell.model == ALL and model not in counted_models
            ):  # in the day's total, but in no usage report
                tokens.billed = Decimal(tokens.priced + tokens.unpriced)
    return [cells[key] for key in sorted(cells)]


def _add_calls(cells: Collection[Cell], billed: Billed, calls: list[Metered]) -> None:
    sums: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    dearest: dict[str, Decimal] = {}
    for group in calls:
        for model in {group.model, ALL}:
            unpriced = group.cost is None
            sums[group.day, model].update(
                all=group.calls, unpriced=group.calls * unpriced, blind=group.calls * group.blind
            )
            if not unpriced:
                dearest[model] = max(dearest.get(model, ZERO), group.dearest)
    for item in billed.counts:
        if item.lane == REQUESTS:
            for model in {item.model, ALL}:
                sums[item.day, model].update(billed=int(item.amount))
    for cell in cells:
        found = sums[cell.day, cell.model]
        cell.calls, cell.dearest = found["all"], dearest.get(cell.model)
        cell.billed_calls = Decimal(found["billed"]) if "billed" in found else None
        if cell.lane not in _FEES and cell.lane != OTHER:
            cell.unpriced_calls, cell.blind_calls = found["unpriced"], found["blind"]
