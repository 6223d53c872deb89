"""What a test of one stage's model found."""

from dataclasses import asdict, dataclass
from typing import Any

from pagemill.reports.engine_test.bottleneck import ADVICE, Bottleneck
from pagemill.runs.summary import counted

MOST_ERRORS = 0.05
"""The character error rate above which the text is wrong. A sound set-up has almost none."""


@dataclass(frozen=True)
class Report:
    stage: str
    engine: str
    model: str | None
    profile: str | None
    unit: str
    """`page` or `chunk`."""
    samples: int
    failed: int
    """Samples that got no usable reply. All their characters count as errors."""
    retries: int
    last_error: str | None
    cer: float
    worst_expected: str
    worst_received: str
    start_seconds: float
    gpus: int
    """0 for an attached server, and for an engine on the CPU."""
    copies: int
    """Engine processes, or attached servers."""
    copies_ready: int
    left_out: tuple[str, ...]
    """The copies that kept failing."""
    restarts: int
    """How often a copy was restarted once the samples had begun."""
    per_second: float
    tokens_per_second: float
    busy: float
    """The share of the time in which the engine had at least one request."""
    in_flight: float
    """How many requests it had, on average."""
    bottleneck: Bottleneck

    @property
    def text_is_right(self) -> bool:
        return self.cer <= MOST_ERRORS

    @property
    def problem(self) -> str | None:
        """What is wrong with the set-up and what to try, or None if nothing is."""
        # First, since samples that are lost in a crash also count as wrong text.
        if self.restarts:
            return (
                f"the engine went down under load, and had {counted(self.restarts, 'restart')}. "
                "The messages above name the copy and its log. If it ran out of memory, lower "
                "--memory-share or --concurrency"
            )
        if not self.text_is_right:
            suspects = "--model-profile" if self.profile else "its chat template"
            return (
                f"the text is wrong: {self.cer:.1%} of the characters, where {MOST_ERRORS:.0%} "
                f"pass. Check the model's name and {suspects}, then --dtype, --quantization "
                "and --engine-args"
            )
        if self.copies_ready < self.copies:
            named = f" ({', '.join(self.left_out)})" if self.left_out else ""
            return (
                f"only {self.copies_ready} of {self.copies} copies of the model answered{named}. "
                "The warnings above say why"
            )
        return None

    def as_json(self) -> dict[str, Any]:
        per_gpu = self.per_second / self.gpus if self.gpus else None
        verdict = {"ok": self.problem is None, "problem": self.problem}
        return verdict | asdict(self) | {"per_second_per_gpu": per_gpu}

    def lines(self) -> dict[str, str]:
        """Return the report for a terminal, by heading."""
        profile = f", with the profile {self.profile}" if self.profile else ""
        lines = {
            "Model": f"{self.model} on {self.engine}{profile}",
            "Ready after": f"{self.start_seconds:.0f} s",
            "Character errors": f"{self.cer:.2%} in {counted(self.samples, self.unit)}",
        }
        if self.last_error:
            lines["Bad replies"] = (
                f"{self.retries} asked again, {self.failed} given up. The last: {self.last_error}"
            )
        if not self.text_is_right:
            return lines | {"Expected": self.worst_expected, "Received": self.worst_received}
        speed = f"{self.per_second:.3g} {self.unit}s a second"
        if self.gpus:
            speed += f", {self.per_second / self.gpus:.3g} for each of {counted(self.gpus, 'GPU')}"
        return lines | {
            "Speed": f"{speed} ({self.tokens_per_second:,.0f} reply tokens a second)",
            "Engine busy": f"{self.busy:.0%}, with {self.in_flight:.1f} requests on average",
            "Limited by": ADVICE[self.bottleneck],
        }
