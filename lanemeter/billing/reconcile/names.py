"""Pair the names that a bill and the ledger have for one model."""

import re
from collections import defaultdict
from collections.abc import Collection

_DATE = re.compile(r"[-@ (]+(20\d\d-?[01]\d-?[0-3]\d)\)?$")


def essence(name: str) -> tuple[str, ...]:
    """`Claude Haiku 3.5` and `claude-3-5-haiku-20241022` share their words, and their numbers in order."""
    parts = re.findall(r"[^\W_]+", _DATE.sub("", name.lower())) or [name]
    return (*sorted(p for p in parts if not p.isdigit()), *(p for p in parts if p.isdigit()))


def common_names(ours: Collection[str], *theirs: Collection[str]) -> dict[str, str]:
    """One name for each. Snapshots of a model stay apart unless some side leaves out their dates."""
    families: dict[tuple[str, ...], set[str]] = defaultdict(set)
    sides = [side for side in (ours, *theirs) if side]
    for side in sides:
        for name in side:
            families[essence(name)].add(name)
    common: dict[str, str] = {}
    for family in families.values():
        snapshots: dict[str, set[str]] = defaultdict(set)
        for name in family:
            snapshots[match[1].replace("-", "") if (match := _DATE.search(name)) else ""].add(name)
        on_every_side = all(not snapshots[""].isdisjoint(side) for side in sides) if "" in snapshots else True
        for group in snapshots.values() if on_every_side else [family]:
            own = group.intersection(ours)
            common |= dict.fromkeys(group, min(own if len(own) == 1 else group, key=lambda n: (len(n), n)))
    return common
