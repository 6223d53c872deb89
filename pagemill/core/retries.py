"""When a unit is tried again, and when it is given up."""

import random

SUSPECTS_AT_ONCE = 8
"""How many units that were in two crashes may be in flight together."""
CRASHES_TO_RUN_ALONE = 3
"""One more crash, with nothing else in the engine, convicts the unit."""
CRASHES_TO_GIVE_UP = 8
"""For a unit that kills its worker, which cannot report that."""


def backoff(attempts: int) -> float:
    """Seconds to wait after this many attempts."""
    return min(0.5 * 2.0 ** min(attempts - 1, 10), 30) * random.uniform(0.5, 1)
