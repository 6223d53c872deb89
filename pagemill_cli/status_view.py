"""A job's status, and the overview of all jobs, as the terminal shows them."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from pagemill.reports.dashboard import facts
from pagemill.reports.dashboard.health import Level, assess
from pagemill.reports.dashboard.series import Series, breakdowns, timelines
from pagemill.reports.dashboard.snapshot import FAILURES_READ, Snapshot
from pagemill.runs.failures import place, remedy
from pagemill.runs.summary import tally
from pagemill_cli.terminal import escape_controls, table

_STYLES: dict[Level, str] = {"healthy": "green", "needs attention": "yellow", "unhealthy": "red"}
_SPARKS = "·▁▂▃▄▅▆▇█"


def job_view(snapshot: Snapshot, links: Mapping[str, str], review: str | None) -> Group:
    """Lay out a job's status, most important first, since `--watch` shows one screen."""
    places = {"Results": snapshot.settings.destination} | _titled(links)
    if review:
        places["Review"] = review
    return Group(
        *_health(snapshot),
        *_pairs(facts.progress(snapshot) | places),
        *_table(facts.workers(snapshot)),
        *_failures(snapshot),
        *_pairs(facts.next_steps(snapshot, review)),
        *_pairs(_trends(snapshot)),
        *_table(facts.usage(snapshot)),
        *_table(facts.runs(snapshot)),
    )


def overview_view(snapshots: Sequence[Snapshot], links: Mapping[str, str]) -> Group:
    if not snapshots:
        return Group(_line("This ledger has no jobs yet."))
    ranked = facts.worst_first(snapshots)
    listed = facts.overview(ranked)
    shown = table(listed.headings, listed.rows)
    for row, snapshot in zip(shown.rows, ranked, strict=True):
        level = assess(snapshot).level
        row.style = "" if level == "healthy" else _STYLES[level]
    return Group(shown, *_pairs({"One job": "pagemill status DEST"} | _titled(links)))


def _health(snapshot: Snapshot) -> Iterator[Text]:
    health = assess(snapshot)
    verdict = f"{snapshot.settings.job_name}: {health.level} ({health.state})"
    moment = f"  {snapshot.local(snapshot.taken_at):%Y-%m-%d %H:%M:%S %Z}"
    yield _line(verdict, f"bold {_STYLES[health.level]}") + _line(moment, "not bold dim")
    for finding in health.findings:
        yield _line(f"  {finding.text}", _STYLES[finding.level])
        if finding.command:
            yield _line(f"    {finding.command}")
        if finding.detail:
            yield _line(f"  Its error: {finding.detail}")


def _failures(snapshot: Snapshot) -> Iterator[Text]:
    if groups := snapshot.history.failures:
        yield _line("")
    for group in groups:
        yield _line(f"  {group.cause}: {group.count:,} failed", "bold")
        yield from (_line(f"    {place(one)}: {one['message']}") for one in group.examples)
        if (others := group.count - len(group.examples)) > 0:
            yield _line(f"    and {others:,} more")
        if advice := remedy(group.cause):
            yield _line(f"    {advice}", "dim")
    if not snapshot.history.has_every_failure:
        yield _line(f"  Only the first {FAILURES_READ:,} failures are counted here.", "dim")


def _trends(snapshot: Snapshot) -> dict[str, str]:
    lines = {series.title: _sparkline(series) for series in timelines(snapshot)}
    for series in breakdowns(snapshot):
        lines[series.title] = tally({name: round(value) for name, value in series.points})
    return lines


def _sparkline(series: Series) -> str:
    labels, values = zip(*series.points, strict=True)
    top, steps = max(values), len(_SPARKS) - 1
    sparks = "".join(_SPARKS[max(round(steps * v / top), 1) if v else 0] for v in values)
    return f"{labels[0]} {sparks} {labels[-1]}, at most {top:,.0f}"


def _titled(links: Mapping[str, str]) -> dict[str, str]:
    return {name.capitalize(): url for name, url in links.items()}


def _pairs(pairs: Mapping[str, str]) -> Iterator[Text]:
    width = max(map(len, pairs), default=0)
    if pairs:
        yield _line("")
    for name, value in pairs.items():
        yield Text.assemble((f"  {name:<{width}}  ", "dim"), _line(value))


def _table(shown: facts.Table) -> Iterator[RenderableType]:
    if shown.rows:
        yield _line("")
        yield Padding(table(shown.headings, shown.rows), (0, 0, 0, 2), expand=False)


def _line(text: str, style: str = "") -> Text:
    """Make one line. Line breaks are escaped, so that a name cannot pass for our output."""
    return Text.assemble((escape_controls(text).replace("\n", "\\n"), style))
