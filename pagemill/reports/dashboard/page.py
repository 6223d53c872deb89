"""A job's dashboard, and the overview of all jobs, as Markdown."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pagemill.reports.dashboard import charts, facts
from pagemill.reports.dashboard.failure_table import safe_message
from pagemill.reports.dashboard.forecast import finish_in_words, forecast, progress_in_words
from pagemill.reports.dashboard.health import Level, assess
from pagemill.reports.dashboard.markdown import code, image, pasteable, table, text
from pagemill.reports.dashboard.series import breakdowns, timelines
from pagemill.reports.dashboard.snapshot import FAILURES_READ, Snapshot
from pagemill.runs.failures import place, remedy
from pagemill.runs.summary import command

UPDATE_SECONDS = 30
CAUSES_SHOWN = 8
BAR_LENGTH = 30
_LIGHTS: dict[Level, str] = {"healthy": "🟢", "needs attention": "🟠", "unhealthy": "🔴"}


@dataclass(frozen=True)
class Links:
    """The addresses that a job's page links to."""

    ui: str | None = None
    """The root of Prefect's UI."""
    overview: str | None = None
    forms: Mapping[str, str] = field(default_factory=dict)
    """By action: run, retry, dismiss or backfill."""
    review: str | None = None
    """Where the review is, if one has been written."""
    review_url: str | None = None
    """Where a browser can open it, if anywhere."""
    failures: str | None = None
    """The table of all failures."""


def job_page(snapshot: Snapshot, links: Links) -> str:
    """The dashboard of one job."""
    sections = (
        _health(snapshot),
        _progress(snapshot),
        _charts(snapshot),
        _failures(snapshot, links),
        _next_steps(snapshot, links),
        _details(snapshot, links),
    )
    return "\n\n".join(block for section in sections for block in section) + "\n"


def summary_line(snapshot: Snapshot, review: str | None = None) -> str:
    """One line for Prefect's list of artifacts. An idle job's page is rewritten when it changes."""
    health = assess(snapshot)
    findings = "".join(
        f" {finding.text.partition('. ')[0].rstrip('.')}." for finding in health.findings
    )
    name, progress = text(snapshot.settings.job_name), progress_in_words(snapshot)
    line = f"Job {name}: {health.level} ({health.state}); {progress}.{findings}"
    if deployment := snapshot.deployment:
        schedule = f" Schedule: {text(deployment.schedule)}." if deployment.schedule else ""
        line += f" Next run: {facts.next_run(snapshot)}.{schedule}"
    return line + (" It has a review." if review else "")


def overview_page(snapshots: Sequence[Snapshot], dashboards: Mapping[str, str]) -> str:
    """The page of all jobs. `dashboards` has the URL of each job's own page, by destination."""
    if not snapshots:
        return "## All jobs\n\nNo job has been run or deployed yet.\n"
    names, rows = Counter(snapshot.settings.job_name for snapshot in snapshots), []
    for snapshot in facts.worst_first(snapshots):
        settings, health = snapshot.settings, assess(snapshot)
        title = text(settings.job_name)
        if url := dashboards.get(settings.destination):
            title = f"[{title}]({url})"
        if names[settings.job_name] > 1:
            title += f" {code(settings.destination)}"
        # The UI leaves room for only a few columns.
        progress = progress_in_words(snapshot)
        if forecast(snapshot).units_left:
            progress += f". Finish: {finish_in_words(snapshot)}"
        runs = f"Last: {facts.last_run(snapshot)}<br>Next: {facts.next_run(snapshot)}"
        rows.append(
            [title, f"{_LIGHTS[health.level]} {health.level}: {health.state}", progress, runs]
        )
    updated = f"Updated {snapshots[0].taken_at.astimezone():%Y-%m-%d %H:%M:%S %Z}."
    note = "A job's name leads to its dashboard."
    return (
        f"## All jobs\n\n{updated} {note}\n\n{table(('Job', 'Health', 'Progress', 'Runs'), rows)}\n"
    )


def _health(snapshot: Snapshot) -> Iterator[str]:
    health, settings = assess(snapshot), snapshot.settings
    yield f"## {_LIGHTS[health.level]} {text(settings.job_name)}: {health.level} ({health.state})"
    updated = f"**Updated {snapshot.local(snapshot.taken_at):%Y-%m-%d %H:%M:%S %Z}.**"
    if snapshot.running:
        updated += (
            f" A live run rewrites this page every {UPDATE_SECONDS} s. If that time is still"
            " minutes old after a reload, the run has died or lost Prefect."
        )
    yield updated
    for finding in health.findings:
        step = pasteable(finding.command) if finding.command else ""
        yield f"{_LIGHTS[finding.level]} {text(finding.text)} {step}"
        if finding.detail:
            yield f"Its error: {code(finding.detail)}"


def _progress(snapshot: Snapshot) -> Iterator[str]:
    lines, settings = facts.progress(snapshot), snapshot.settings
    filled = 0 if snapshot.is_unlisted else int(forecast(snapshot).share * BAR_LENGTH)
    heading = f"{'█' * filled}{'░' * (BAR_LENGTH - filled)} {lines.pop('Progress')}"
    rows = [[name, text(line)] for name, line in lines.items()]
    job = f"{settings.kind}, from {code(settings.source)} to {code(settings.destination)}"
    yield table(("Progress", heading), [*rows, ["Job", job]])


def _charts(snapshot: Snapshot) -> Iterator[str]:
    over_time, parts = timelines(snapshot), breakdowns(snapshot)
    if titles := "; ".join(series.title for series in (*over_time, *parts)):
        yield image(f"Charts: {titles}", charts.draw(over_time, parts))


def _failures(snapshot: Snapshot, links: Links) -> Iterator[str]:
    """List the failures by cause. A table would not do, as the older UI does not wrap cells."""
    groups = snapshot.history.failures
    if not groups:
        if links.failures:
            yield f"[The failures that were dismissed]({links.failures})"
        return
    yield "### What failed"
    if links.failures:
        yield f"**[See and search all failures]({links.failures})**"
    for group in groups[:CAUSES_SHOWN]:
        yield f"{code(group.cause)}: **{group.count:,} failed.** {remedy(group.cause) or ''}"
        named = [f"{code(place(e))}: {text(safe_message(group.cause, e))}" for e in group.examples]
        if (others := group.count - len(named)) > 0:
            named.append(f"and {others:,} more")
        yield "\n".join(f"- {line}" for line in named)
    if (more := len(groups) - CAUSES_SHOWN) > 0:
        yield f"Rarer causes: {more}."
    if not snapshot.history.has_every_failure:
        yield f"Only the first {FAILURES_READ:,} failures are counted here."


def _next_steps(snapshot: Snapshot, links: Links) -> Iterator[str]:
    yield "### What to run"
    watch = {"Follow the job": command("status", snapshot.settings.destination, "--watch")}
    for purpose, step in (facts.next_steps(snapshot, links.review) | watch).items():
        yield f"{purpose}: {pasteable(step)}"
    if links.forms:
        forms = " · ".join(f"[{action}]({url})" for action, url in links.forms.items())
        yield f"Start from a form: {forms}"
    if run_form := links.forms.get("run"):
        yield f"Pause or resume its schedule in [its deployment]({run_form.removesuffix('/run')})."
    if links.review_url:
        yield f"Check results by eye: **[open the review]({links.review_url})**."
    elif links.review:
        here = command("review", snapshot.settings.destination, "--output", "review.html")
        yield (
            f"Check results by eye: the review is {code(links.review)}. "
            f"To have one on your own machine: {pasteable(here)}"
        )


def _details(snapshot: Snapshot, links: Links) -> Iterator[str]:
    for title, shown in (("Workers", facts.workers(snapshot)), ("Usage", facts.usage(snapshot))):
        if shown.rows:
            yield f"### {title}"
            yield table(shown.headings, ([*map(text, row)] for row in shown.rows))
    recent, rows = facts.runs(snapshot), []
    for run, (started, *others) in zip(snapshot.runs, recent.rows, strict=False):
        if links.ui and run.flow_run:
            started = f"[{started}]({links.ui}/runs/flow-run/{run.flow_run})"
        rows.append([started, *map(text, others)])
    if rows:
        yield "### Latest runs"
        yield table(recent.headings, rows)
    if links.overview:
        yield f"[All jobs]({links.overview})"
