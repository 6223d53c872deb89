"""Comparing a trial with its job where there is no true text."""

from collections.abc import Sequence
from statistics import fmean

from pagemill.core.types import Json
from pagemill.reading import ResultItem, Results
from pagemill.reports.scoring.distance import Errors

_MOST_DIFFERENT = 5


def compare(trial: Results, job: Results) -> Json:
    """Set the trial's pages or records beside the same ones of the job."""
    pairs: list[tuple[ResultItem, ResultItem]] = []
    for document in trial.documents():
        own = {_place(item): item for item in document.items()}
        other = job.document(document.key)
        for item in other.items() if other else ():
            if found := own.pop(_place(item), None):
                pairs.append((found, item))
    distances = {ours.name: Errors.count(ours.text, _as_read(theirs)) for ours, theirs in pairs}
    characters = sum(errors.characters for errors in distances.values())
    different = {name: e.character_errors for name, e in distances.items() if e.character_errors}
    return {
        "shared": len(pairs),
        "trial": _side(trial, [ours for ours, _ in pairs]),
        "job": _side(job, [theirs for _, theirs in pairs]),
        "difference": sum(different.values()) / characters if characters else None,
        "most_different": sorted(different, key=lambda n: -different[n])[:_MOST_DIFFERENT],
    }


def _as_read(item: ResultItem) -> str:
    """The model's text, since a person's edit says nothing of how two models differ."""
    return str(item.details.get("unedited", item.text))


def _place(item: ResultItem) -> object:
    """A sample of records has other positions than the whole file, so they match by content."""
    return item.number if item.record is None else repr(item.record)


def _side(results: Results, items: Sequence[ResultItem]) -> Json:
    confidences = [value for item in items if (value := item.details.get("confidence")) is not None]
    return {
        "model": results.job.model,
        "failed": sum(item.status == "failed" for item in items),
        "doubtful": sum(bool(item.details.get("doubts")) for item in items),
        "confidence": round(fmean(confidences), 4) if confidences else None,
    }
