"""The billing lanes. Each token, search or second of a call is in exactly one."""

from typing import NamedTuple

MILLION = 1_000_000


class Lane(NamedTuple):
    per: int  # how many units one rate buys
    within: str | None = None  # the lane it is carved out of, whose rate it borrows


TOKEN_LANES = {
    "input": Lane(MILLION),
    "input_audio": Lane(MILLION, "input"),
    "input_image": Lane(MILLION, "input"),
    "input_video": Lane(MILLION, "input"),
    "cache_read": Lane(MILLION, "input"),
    "cache_read_audio": Lane(MILLION, "cache_read"),
    "cache_read_image": Lane(MILLION, "cache_read"),
    "cache_write": Lane(MILLION, "input"),
    "cache_write_1h": Lane(MILLION, "cache_write"),
    "output": Lane(MILLION),
    "reasoning": Lane(MILLION, "output"),
    "output_audio": Lane(MILLION, "output"),
    "output_image": Lane(MILLION, "output"),
    "output_video": Lane(MILLION, "output"),
    "output_citation": Lane(MILLION, "output"),
}
# Other ways to measure the work that tokens measure. A price uses one way or the other.
MEASURE_LANES = {
    "audio_time": Lane(3_600_000),  # counted in milliseconds, priced by the hour
    "character": Lane(MILLION),
    "page": Lane(1),
    "image": Lane(1),
    "search_unit": Lane(1),
}
FEE_LANES = {
    "web_search": Lane(1),
    "file_search": Lane(1),
    "code_execution": Lane(1),
    "request": Lane(1),
}
LANES = TOKEN_LANES | MEASURE_LANES | FEE_LANES

# These have a column each in the ledger. The rest are the finer lanes.
MAIN_LANES = ("input", "cache_read", "cache_write", "output", "reasoning")


def disjoint_lanes(
    uncached: int, cache_read: int, cache_write: int, output: int, reasoning: int, finer: dict[str, int]
) -> dict[str, int]:
    """A call's used lanes, with the finer ones carved out of the main ones."""
    main = (uncached, cache_read, cache_write, output - reasoning, reasoning)
    lanes = dict(zip(MAIN_LANES, main, strict=True)) | finer
    for name, count in finer.items():
        if within := LANES[name].within:
            lanes[within] -= count
    return {name: count for name, count in lanes.items() if count}
