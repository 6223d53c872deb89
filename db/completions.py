"""Ending a claim on a unit. The result, the state and the attempt commit together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from db import documents
from db.claims import Claimed
from db.connection import Transaction, recordset, storable
from pagemill.core.errors import Fault
from pagemill.kinds.base import Candidate
from pagemill.runs.stats import Usage
from pagemill.runs.streak import Exchange

AttemptOutcome = Literal["done", "reused", "error", "crash", "cut-off", "handoff"]
"""`cut-off` is an interrupted attempt. A reply at its token limit is an `error` with that cause.

`done` leaves the unit pending if the reply has yet to be checked. `handoff` asks no model: it
passes the unit on, or ends it with a reply that an earlier attempt got.
"""


@dataclass(frozen=True)
class Completion:
    """How one attempt ended, and the state and stage that it leaves its unit in."""

    claimed: Claimed
    outcome: AttemptOutcome
    state: Literal["pending", "done", "failed"]
    stage: str
    attempts: int
    """The unit's count after this one."""
    crashes: int
    usage: Usage
    error: Fault | None = None
    delay: float = 0
    """Seconds before the unit may be claimed again."""
    spec: str | None = None
    method: str | None = None
    recipe: str | None = None
    result: str | None = None
    candidates: Sequence[Candidate] = ()
    """If given, they replace those of a unit that stays pending."""
    was_asked: bool = False
    """Whether a request was sent to a model."""
    exchange: Exchange | None = None


@dataclass(frozen=True)
class Committed:
    unit_ids: set[int]
    """The units whose claims still held, so that their completions were stored."""
    ready_documents: int
    """How many documents became ready to publish."""


def commit(tx: Transaction, worker_id: int, completions: Sequence[Completion]) -> Committed:
    """Store the completions whose claims still hold, and drop the others."""
    owners = {completion.claimed.document.id for completion in completions}
    if len(completions) > 20:  # For fewer, Postgres chooses the index by itself.
        tx.keep_to_indexes()
    # `claim + 0` stops Postgres from choosing the index on claims over the primary key.
    accepted = tx.column(
        """
        WITH r AS (
            SELECT * FROM json_to_recordset(%(rows)s) AS r(
                id bigint, claim bigint, outcome text, state text, stage text, next_stage text,
                attempts integer, crashes integer, cause text, message text, delay float8,
                spec text, method text, recipe text, result text, candidates text[],
                prompt_tokens integer, completion_tokens integer, seconds real, partition_id bigint)
        ), ended AS (
            UPDATE units u
            SET state = r.state, stage = r.next_stage, attempts = r.attempts, crashes = r.crashes,
                cause = CASE WHEN r.outcome = 'cut-off' THEN u.cause ELSE r.cause END,
                message = CASE WHEN r.outcome = 'cut-off' THEN u.message ELSE r.message END,
                not_before = CASE WHEN r.state = 'pending' AND r.outcome <> 'cut-off'
                                  THEN now() + r.delay * interval '1s' END,
                partition_id = CASE r.state WHEN 'pending' THEN u.partition_id END,
                spec = coalesce(r.spec, u.spec), method = r.method, recipe = r.recipe,
                candidates = CASE r.state WHEN 'pending'
                                          THEN coalesce(r.candidates, u.candidates) END,
                result = r.result, prompt_tokens = u.prompt_tokens + r.prompt_tokens,
                completion_tokens = u.completion_tokens + r.completion_tokens,
                seconds = u.seconds + r.seconds, claim = NULL, worker_id = NULL
            FROM r WHERE u.id = ANY(%(ids)s::bigint[]) AND u.id = r.id AND u.claim + 0 = r.claim
            RETURNING u.id, u.job_id, u.document_id, u.number, u.index, r.stage, r.outcome,
                      r.cause, r.message, r.prompt_tokens, r.completion_tokens, r.seconds,
                      r.partition_id
        ), noted AS (
            INSERT INTO attempts (job_id, document_id, number, index, stage, worker_id, outcome,
                                  cause, message, prompt_tokens, completion_tokens, seconds,
                                  partition_id)
            SELECT job_id, document_id, number, index, stage, %(worker)s, outcome,
                   cause, message, prompt_tokens, completion_tokens, seconds, partition_id
            FROM ended
            WHERE outcome <> 'handoff' AND (outcome <> 'cut-off' OR prompt_tokens > 0)
        )
        SELECT id FROM ended
        """,
        rows=recordset(map(_row, completions)),
        ids=[completion.claimed.id for completion in completions],
        worker=worker_id,
    )
    return Committed(set(accepted), documents.advance(tx, owners, finished_by=worker_id))


def _row(completion: Completion) -> dict[str, Any]:
    error, usage = completion.error, completion.usage
    return {
        "id": completion.claimed.id,
        "claim": completion.claimed.claim,
        "partition_id": completion.claimed.partition,
        "outcome": completion.outcome,
        "state": completion.state,
        "stage": completion.claimed.stage,
        "next_stage": completion.stage,
        "attempts": completion.attempts,
        "crashes": completion.crashes,
        "cause": error.cause if error else None,
        "message": storable(error.message) if error else None,
        "delay": completion.delay,
        "spec": completion.spec,
        "method": completion.method,
        "recipe": completion.recipe,
        "result": completion.result,
        "candidates": [candidate.dumps() for candidate in completion.candidates] or None,
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "seconds": usage.seconds,
    }
