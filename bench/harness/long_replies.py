"""The scripted engine's script: a page of about 1,000 tokens, which differs each time."""

from itertools import count

from bench.harness.prose import prose
from bench.harness.replies import FRONT_MATTER

PAGE = FRONT_MATTER + "\n\n".join(prose(number, 100) for number in range(10))
_sheets = count()


def reply(body):
    return f"{PAGE} It is sheet {next(_sheets)}."
