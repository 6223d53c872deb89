"""A worker's lease, and the chores that it does for the whole job while it holds one."""

import asyncio
import logging
import socket
import time
from collections import Counter
from dataclasses import asdict

from db import counts, workers
from db.workers import Peer, Pulse, Vitals
from pagemill.core.errors import PagemillError
from pagemill.runs.machine import is_gone
from pagemill.runs.summary import counted
from tasks.runtime.run import Run
from tasks.work import Work

logger = logging.getLogger(__name__)

BEAT_SECONDS = 2
CALM_SECONDS = 10
"""After our own outage, the others get this long to renew their leases before we judge them."""


class Heartbeat:
    def __init__(self, run: Run, work: Work) -> None:
        self._run, self._work = run, work
        self._beaten_at = time.monotonic()
        self._calm_until = 0.0
        self._units_reported = 0

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            await self.beat()

    async def beat(self) -> None:
        run = self._run
        pulse = await run.ledger(workers.beat, run.claimant, self.vitals())
        now = time.monotonic()
        if now > self._beaten_at + 4 * BEAT_SECONDS:
            self._calm_until = now + CALM_SECONDS
        self._beaten_at = now
        dead = [p.id for p in pulse.peers if self._is_local(p) and is_gone(p.process)]
        self._react(pulse, [peer for peer in pulse.peers if peer.id not in dead])
        lost = await run.ledger(workers.reap, run.job.id, dead, by_lease=now > self._calm_until)
        if lost:
            logger.info("Took over the work of %s", counted(lost, "lost worker"))
            run.ring(*run.bells)
        await run.ledger(counts.add_up, run.job.id)

    def vitals(self) -> Vitals:
        run, figures = self._run, self._run.figures
        engines = {stage: engine.stats() for stage, engine in run.engines.items()}
        figures.engine_seconds = sum(stats.up_seconds for stats in engines.values())
        figures.busy_seconds = sum(stats.busy_seconds for stats in engines.values())
        figures.gpu_seconds = sum(s.up_seconds * max(s.gpus, 1) for s in engines.values())
        figures.copies_left_out = Counter(
            f"{socket.gethostname()}: {copy}" for s in engines.values() for copy in s.left_out
        )
        fresh, self._units_reported = (
            figures.units_ended - self._units_reported,
            figures.units_ended,
        )
        return Vitals(
            figures.as_json(),
            [{"stage": stage, **asdict(stats)} for stage, stats in engines.items()],
            self._work.holds_gpu,
            run.discovering,
            fresh,
        )

    def _is_local(self, peer: Peer) -> bool:
        return peer.machine == self._run.process.machine

    def _react(self, pulse: Pulse, peers: list[Peer]) -> None:
        run = self._run
        if pulse.was_lost:
            logger.warning("This worker was silent for too long, and others took over its work")
            self._work.cut_off()
        if pulse.recipe is None:
            run.abort(PagemillError("Another run has replaced this job. Check its destination."))
        elif pulse.recipe != run.recipe.hash:
            run.stop("change of recipe by another run")
        if run.purpose == "backfill":
            yielding = any(peer.purpose == "run" for peer in peers)
            if yielding and not run.yielding:
                logger.info("Waiting for the job's regular run to end")
        else:
            yielding = run.purpose == "run" and any(
                peer.purpose == "backfill" and peer.holds_gpu and self._is_local(peer)
                for peer in peers
            )
        run.yielding = yielding
