"""A score as one JSON value. Rates are fractions."""

from collections import Counter
from collections.abc import Iterator

from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.reading import Results
from pagemill.reports.scoring.calibration import calibration
from pagemill.reports.scoring.matching import Scored, score_all
from pagemill.reports.scoring.rates import CONFIDENCE, change, overall, rates
from pagemill.reports.scoring.truth import Truth

_RUN_STATS = ("seconds", "pages_done", "chunks_done", "prompt_tokens", "completion_tokens")


def score(results: Results, truth: Truth, against: Results | None = None) -> Json:
    """Score the results, and compare them with another job's if `against` is given."""
    scored = _score(results, truth)
    value = _describe(results, scored)
    if against:
        others = _score(against, truth)
        value["against"] = _describe(against, others)
        value["comparison"] = _compare(scored, others)
    unusable = truth.problems.to_json()
    value["truth"] = {"location": truth.location, "field": truth.field, "left_out": unusable}
    return value | {"confidence": CONFIDENCE}


def _score(results: Results, truth: Truth) -> list[Scored]:
    if scored := score_all(results, truth):
        return scored
    examples = [
        f"{note['count']} {note['meaning']}, such as {note['examples'][0]!r}"
        for note in results.left_out.to_json().values()
    ]
    raise SettingsError(
        f"no result in {results.store.location} matches a true text in {truth.location} "
        f"({'; '.join(examples) or 'there are none'}). Name each true text after its document, "
        "as page.txt for page.png, or give records the same id on both sides"
    )


def _describe(results: Results, scored: list[Scored]) -> Json:
    corrected = [(one.truth, one.before, one.errors) for one in scored if one.before]
    return {
        "destination": results.store.location,
        "kind": results.job.kind,
        "model": results.job.model,
        "scored": len(scored),
        "with_failures": sum(one.status != "done" for one in scored),
        "overall": overall((one.truth, one.errors) for one in scored),
        "correction": {
            "before": overall((name, before) for name, before, _ in corrected),
            "after": overall((name, after) for name, _, after in corrected),
            "change": change(corrected),
        }
        if corrected
        else None,
        "calibration": calibration(scored),
        "cost": _cost(results),
        "documents": [_row(one) for one in scored],
        "left_out": results.left_out.to_json(),
    }


def _row(one: Scored) -> Json:
    names = {"name": one.name, "key": one.key, "truth": one.truth, "status": one.status}
    trust = {"confidence": one.confidence, "doubtful": one.is_doubtful}
    return names | rates(one.errors) | {"before": one.before and rates(one.before)} | trust


def _cost(results: Results) -> Json | None:
    """Sum the time and tokens of the runs that did any work, with rates per page or chunk."""
    runs = [run for run in results.runs() if run.get("pages_done") or run.get("chunks_done")]
    total: Json = {name: sum(run.get(name) or 0 for run in runs) for name in _RUN_STATS}
    unit = "page" if total["pages_done"] else "chunk"
    if not (units := total[f"{unit}s_done"]):
        return None
    return total | {
        "runs": len(runs),
        "unit": unit,
        "units_per_second": units / total["seconds"] if total["seconds"] else None,
        "prompt_tokens_per_unit": total["prompt_tokens"] / units,
        "completion_tokens_per_unit": total["completion_tokens"] / units,
    }


def _compare(ours: list[Scored], theirs: list[Scored]) -> Json:
    """Compare two jobs on the texts that both have, so that skipping hard pages cannot win."""
    others = dict(_by_truth(theirs))
    pairs = [
        (one.truth, others[place].errors, one.errors)
        for place, one in _by_truth(ours)
        if place in others
    ]
    if not pairs:
        raise SettingsError("the two destinations share no true text; run both on the same files")
    return {
        "shared": len(pairs),
        "only_this": len(ours) - len(pairs),
        "only_other": len(theirs) - len(pairs),
        "this": overall((name, this) for name, _, this in pairs),
        "other": overall((name, other) for name, other, _ in pairs),
        "change": change(pairs),
    }


def _by_truth(scored: list[Scored]) -> Iterator[tuple[tuple[str, int], Scored]]:
    seen: Counter[str] = Counter()
    for one in scored:
        seen[one.truth] += 1
        yield (one.truth, seen[one.truth]), one
