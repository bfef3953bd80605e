"""Check connections and rights. Nothing is created, stored or committed."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    verdict: Literal["ok", "warning", "problem"]
    text: str
    remedy: str = ""  # a command to run
