"""The loop that times a Python peer, as time_engine.cc times hexcast."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

WARM_UP_CALLS = 3


def print_times(call: Callable[[], Result], count: int) -> Result:
    """Prints the seconds of each call, and returns the last result."""
    for _ in range(WARM_UP_CALLS):
        result = call()
    for _ in range(count):
        start = time.perf_counter()
        result = call()
        print(time.perf_counter() - start)
    return result
