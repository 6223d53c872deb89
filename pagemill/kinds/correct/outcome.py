"""A chunk's result, as the ledger keeps it and as it is published."""

from collections.abc import Iterable, Sequence

from pagemill.core.messages import Reply
from pagemill.core.types import Json
from pagemill.kinds.base import Done, Finished
from pagemill.kinds.correct.guard import Verdict

_DETAILS = (
    "reason",
    "accepted_edits",
    "rejected_edits",
    "trimmed",
    "pieces",
    "finish_reason",
    "prompt_tokens",
    "completion_tokens",
)


def conclude(chunk: str, verdicts: Sequence[Verdict], replies: Sequence[Reply]) -> Done:
    """The result of a chunk that was asked about in one or more pieces."""
    text = "".join(verdict.text for verdict in verdicts)
    rejection = next((verdict.rejection for verdict in verdicts if verdict.rejection), None)
    rejected_edits = sum(verdict.rejected_edits for verdict in verdicts)
    accepted_edits = sum(verdict.accepted_edits for verdict in verdicts)
    if text != chunk:
        sound = "edits-accepted" if accepted_edits else "guard-off"
        decision, reason = "corrected", f"partly-{rejection}" if rejection else sound
    elif rejection:
        decision, reason = "rejected", rejection
    else:
        decision, reason = "unchanged", "edits-rejected" if rejected_edits else "no-edits"
    result: Json = {
        "reason": reason,
        "accepted_edits": accepted_edits,
        "rejected_edits": rejected_edits,
        "trimmed": sum(verdict.trimmed for verdict in verdicts),
        "finish_reason": _worst_ending(reply.finish_reason for reply in replies),
        "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
        "completion_tokens": sum(reply.completion_tokens for reply in replies),
    }
    if len(verdicts) > 1:
        result["pieces"] = len(verdicts)
    if text != chunk:
        result["text"] = text
    return Done(decision, result)


def corrected_text(unit: Finished, original: str) -> str:
    """What to publish for a chunk: the original, unless it was done and changed."""
    if unit.error or not unit.result:
        return original
    text: str = unit.result.get("text", original)
    return text


def describe(unit: Finished) -> Json:
    """What was decided about a chunk and why, without its text or place."""
    if unit.error:
        error = {"cause": unit.error.cause, "message": unit.error.message}
        return {"status": "failed", "decision": "failed", "reason": error["cause"], "error": error}
    result = unit.result or {}
    details = {name: result[name] for name in _DETAILS if name in result}
    return {"status": "done", "decision": unit.method, **details}


def restore(description: Json, text: str) -> Done:
    """Undo `describe`: rebuild a done chunk's result from it and the published text."""
    result = {name: description[name] for name in _DETAILS if name in description}
    if description["decision"] == "corrected":
        result["text"] = text
    return Done(description["decision"], result)


def join(text: str, units: Sequence[Finished]) -> tuple[str, Json]:
    """The corrected text and an account of it, from chunks whose specs hold `start` and `end`."""
    recipe = units[0].recipe if units else None
    # KEY.json then says "mixed" for the whole text, so each chunk must name its own recipe.
    is_mixed = any(unit.recipe != recipe for unit in units)
    pieces, accounts = [], []
    read = written = 0
    for unit in units:
        start, end = unit.spec["start"], unit.spec["end"]
        corrected = corrected_text(unit, text[start:end])
        pieces += [text[read:start], corrected]
        written += start - read
        places = {"corrected_start": written, "corrected_end": written + len(corrected)}
        accounts.append({"start": start, "end": end, **places, **describe(unit)})
        if is_mixed:
            accounts[-1]["recipe"] = unit.recipe
        read, written = end, written + len(corrected)
    failed = sum(unit.error is not None for unit in units)
    return "".join([*pieces, text[read:]]), {
        "status": "done" if not failed else "partial" if failed < len(units) else "failed",
        "recipe": recipe,
        "finish_reason": _worst_ending(account.get("finish_reason") for account in accounts),
        "prompt_tokens": sum(account.get("prompt_tokens", 0) for account in accounts),
        "completion_tokens": sum(account.get("completion_tokens", 0) for account in accounts),
        "chunks": accounts,
    }


def take_apart(number: int, corrected: str, account: Json, spec: Json) -> list[Finished]:
    """Undo `join`: rebuild the chunks that were done. Each one's spec includes `spec`."""
    units = []
    for index, chunk in enumerate(account["chunks"], 1):
        if chunk["status"] == "done":
            done = restore(chunk, corrected[chunk["corrected_start"] : chunk["corrected_end"]])
            place = {**spec, "start": chunk["start"], "end": chunk["end"]}
            recipe = chunk.get("recipe", account["recipe"])
            units.append(Finished("chunk", number, index, place, done.method, recipe, done.result))
    return units


def _worst_ending(endings: Iterable[str | None]) -> str | None:
    return min(filter(None, endings), key=lambda ending: ending == "stop", default=None)
