"""Erase identities from the whole ledger."""

import time
from collections.abc import Sequence

from lanemeter.schemas.codec import Json, encode
from lanemeter.sinks.erase_statements import blank_statements
from lanemeter.sinks.erasure import DISTINCTIVE, blank_stored, hash_of, holds_erased, is_erased
from lanemeter.sinks.lease import Lease
from lanemeter.sinks.ledger import Ledger
from lanemeter.sinks.writer import SETTLED_AFTER

_STAYING = ("id", "tenant", "gateway", "run_id", "parent_run_id", "labels", "event")


def calls_naming(ledger: Ledger, identities: Sequence[str]) -> Json:
    """How many `calls` erasing would change, how many are the user's `own`, and which `label_keys`."""
    hashes = [hash_of(identity) for identity in identities]
    keys = f"mapKeys(mapFilter((k, v) -> {is_erased('v', hashes)}, labels))"
    return ledger.select(
        f"""SELECT count() AS calls, countIf({is_erased("user", hashes)}) AS own,
        arraySort(groupUniqArrayArray(20)({keys})) AS label_keys
        FROM stored_calls WHERE {holds_erased(hashes)}"""
    )[0]


def erase(ledger: Ledger, identities: Sequence[str]) -> Json:
    """Returns `calls_naming` as it was. Safe to run again, after a crash too."""
    hashes = [hash_of(identity) for identity in identities]
    with Lease(ledger) as lease:
        # From here on writers blank it themselves. Wait for those that have not heard.
        ledger.insert("erasures", [{"hash": digest} for digest in hashes])
        time.sleep(SETTLED_AFTER)
        found = calls_naming(ledger, identities)
        lease.check()
        blank_statements(ledger, hashes)
        blank_stored(ledger.connection, hashes)
    return found


def remains(ledger: Ledger, identities: Sequence[str]) -> dict[str, int]:
    """Calls that still hold the text, by the first column that does. Billing rests on ids and tenants."""
    spelt = [encode(identity).decode() for identity in identities]
    sought = [text[1:-1] if len(text) - 2 >= DISTINCTIVE else text for text in spelt]
    holds = "multiSearchAny({}, {{sought:Array(String)}})".format
    columns = ", ".join(f"{holds(f'toJSONString({name})')}, '{name}'" for name in _STAYING[:-1])
    rows = ledger.select(
        f"""SELECT multiIf({columns}, 'event') AS place, count() AS calls FROM stored_calls
        WHERE {holds("event")} OR {holds("toJSONString(tenant)")} GROUP BY place ORDER BY place
        SETTINGS log_queries = 0""",
        sought=sought,
    )
    return {row["place"]: row["calls"] for row in rows}
