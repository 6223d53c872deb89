"""The limits on one package, set above what archives really hold."""

from pagemill.core.errors import InputError

MEMBERS = 1_000_000
MEMBER_BYTES = 64 * 2**30
NESTING = 4
"""How many packages may lie one inside the other."""
RATIO, ALLOWANCE = 200, 2 * 2**30
"""A package may unpack to `RATIO` times its size, and `ALLOWANCE` bytes more."""
DIRECTORY_BYTES = 256 * 2**20
"""What is read in one piece: a ZIP's directory, or a TAR's header."""


class OverLimit(InputError):
    """Refuses the outermost package, wherever in it the limit was reached."""

    def __init__(self, problem: str) -> None:
        super().__init__("too-large", f"the package {problem}; unpack it yourself, or split it up")


class Budget:
    """What one package, with all that is nested in it, may still hold."""

    def __init__(self, package_size: int) -> None:
        self._members = 0
        self.bytes_left = ALLOWANCE + RATIO * package_size

    def count(self, size: int, members: int = 1) -> None:
        self._members += members
        self.bytes_left -= size
        if self._members > MEMBERS:
            raise OverLimit(f"has more than the limit of {MEMBERS:,} members")
        if size > MEMBER_BYTES and members:
            raise OverLimit(f"has a member over the limit of {MEMBER_BYTES // 2**30} GB")
        if self.bytes_left < 0:
            raise OverLimit(
                f"unpacks to over the limit of {RATIO} times its size plus {ALLOWANCE // 2**30} GB"
            )
