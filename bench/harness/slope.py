"""Two runs of different sizes, which tell start-up from the cost of each further unit."""

from dataclasses import dataclass

from bench.harness.figure import Figure, require
from bench.harness.meter import Usage


@dataclass(frozen=True)
class Slope:
    few: int
    small: Usage
    many: int
    large: Usage

    @classmethod
    def of(cls, run, few, many):
        """`run` takes a corpus and gives its usage."""
        return cls(few.units, run(few), many.units, run(many))

    def _each(self, small, large):
        return (large - small) / (self.many - self.few)

    def _cost(self, small, large):
        require(large > small, f"{self.many} units cost no more than {self.few}; raise --scale")
        return self._each(small, large)

    @property
    def cpu(self):
        return self._cost(self.small.cpu, self.large.cpu)

    def cpu_of(self, role):
        return self._each(self.small.cpu_by_role[role], self.large.cpu_by_role[role])

    @property
    def rate(self):
        return 1 / self._cost(self.small.seconds, self.large.seconds)

    @property
    def whole_rate(self):
        return self.many / self.large.seconds

    def cpu_figure(self, what):
        roles = (f"{role} {self.cpu_of(role) * 1000:.2f}" for role in self.large.cpu_by_role)
        start_up = self.small.cpu - self.few * self.cpu
        note = f"{', '.join(roles)}; start-up {start_up:.1f} s; sizes {self.few} and {self.many}"
        return Figure(what, self.cpu * 1000, "ms", note)
