"""The pause before a retry, and the limits on crashes.

`tasks/runtime/attempt.py` and `db/claims.py` make the decisions that use them.
"""

import random

CRASHES_TO_SUSPECT = 2
"""After this many crashes a unit is a suspect. Two indexes have it too: change it by migration."""
SUSPECTS_AT_ONCE = 8
"""How many suspects may be in flight together."""
CRASHES_TO_RUN_ALONE = 3
"""After this many crashes a unit runs alone, and fails if the engine crashes again."""
CRASHES_TO_GIVE_UP = 8
"""The limit for a unit that kills its worker, which then cannot report the failure."""


def backoff(attempts: int) -> float:
    """Seconds to wait after this many attempts."""
    return min(0.5 * 2.0 ** min(attempts - 1, 10), 30) * random.uniform(0.5, 1)
