"""Renewing this worker's lease, and ending the leases of workers that died or fell silent."""

import asyncio
import logging
import socket
import time
from collections import Counter
from dataclasses import asdict

from db import counts, workers
from db.workers import HeartbeatReply, WorkerStats
from pagemill.core.errors import PagemillError
from pagemill.runs.machine import is_known_dead
from pagemill.runs.stopping import StopReason
from pagemill.runs.summary import counted
from tasks.runtime.run import Run
from tasks.work import Work

logger = logging.getLogger(__name__)

BEAT_SECONDS = 2
LENIENT_SECONDS = 10
"""After a late beat no lease is ended for this long, as the outage may have hit all workers."""


class Heartbeat:
    def __init__(self, run: Run, work: Work) -> None:
        self._run, self._work = run, work
        self._beaten_at = time.monotonic()
        self._lenient_until = 0.0
        self._units_reported = 0

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            await self.beat()

    async def beat(self) -> None:
        """Renew the lease, free what lost workers held, and add up the job's counters."""
        run = self._run
        reply = await run.ledger(workers.beat, run.claim_scope, self.worker_stats())
        now = time.monotonic()
        if now > self._beaten_at + 4 * BEAT_SECONDS:
            self._lenient_until = now + LENIENT_SECONDS
        self._beaten_at = now
        dead = [peer.id for peer in reply.peers if is_known_dead(peer.machine, peer.process)]
        self._react(reply)
        run.note_peers([peer for peer in reply.peers if peer.id not in dead])
        lost = await run.ledger(workers.reap, run.job.id, dead, by_lease=now > self._lenient_until)
        if lost:
            logger.info("Took over the work of %s", counted(lost, "lost worker"))
            run.wakeups.notify_all()
        await run.ledger(counts.add_up, run.job.id)

    def worker_stats(self) -> WorkerStats:
        """Copy the engines' times into the run's stats, and return what a beat reports."""
        run, stats = self._run, self._run.stats
        engines = {stage: engine.stats() for stage, engine in run.engines.items()}
        stats.engine_seconds = sum(s.up_seconds for s in engines.values())
        stats.busy_seconds = sum(s.busy_seconds for s in engines.values())
        stats.gpu_seconds = sum(s.up_seconds * max(s.gpus, 1) for s in engines.values())
        stats.copies_left_out = Counter(
            f"{socket.gethostname()}: {copy}" for s in engines.values() for copy in s.left_out
        )
        fresh = stats.units_ended - self._units_reported
        self._units_reported += fresh
        return WorkerStats(
            stats.as_json(),
            [{"stage": stage, **asdict(s)} for stage, s in engines.items()],
            self._work.holds_gpu,
            run.discovering,
            fresh,
        )

    def _react(self, reply: HeartbeatReply) -> None:
        run = self._run
        if reply.was_lost:
            logger.warning("This worker was silent for too long, and others took over its work")
            self._work.cut_off()
        if reply.recipe is None:
            run.abort(PagemillError("Another run has replaced this job. Check its destination."))
        elif reply.recipe != run.recipe.hash:
            run.stop(StopReason.RECIPE_CHANGED)
