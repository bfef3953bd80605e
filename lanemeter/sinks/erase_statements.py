"""Blank an identity in issued statements. Their amounts stay."""

from collections.abc import Collection

from lanemeter.sinks.erasure import DISTINCTIVE, hash_of, is_erased
from lanemeter.sinks.ledger import Ledger


def blank_statements(ledger: Ledger, hashes: Collection[str]) -> None:
    """Call it before the calls are blanked: only they tell which longer labels hold the identity."""
    if not ledger.value("SELECT count() FROM statement_lines"):
        return
    longer = ledger.select(
        f"""SELECT DISTINCT arrayJoin(arrayFilter(v -> position(v, user) > 0, mapValues(labels))) AS label
        FROM call_versions WHERE {is_erased("user", hashes)} AND lengthUTF8(user) >= {DISTINCTIVE}"""
    )
    labels = {*hashes, *(hash_of(row["label"]) for row in longer)}
    own = is_erased("user", hashes)
    team = f"mapApply((k, v) -> (k, if(startsWith(k, 'label:') AND {is_erased('v', labels)}, '', v)), team)"
    ledger.execute(
        f"""ALTER TABLE statement_lines UPDATE user = if({own}, '', user), team = {team}
        WHERE {own} OR team != {team} SETTINGS mutations_sync = 2"""
    )
