"""Throttles against an engine with slots and a queue, in simulated time."""

import heapq
import itertools
import random
from collections import deque
from dataclasses import dataclass

from pagemill.engines.client.server_info import Load
from pagemill.engines.client.throttle import Throttle

TICK = 0.1


@dataclass(eq=False)
class Worker:
    throttle: Throttle
    in_flight: int = 0
    streaming: int = 0
    done: int = 0


class Simulation:
    def __init__(self, slots, delay=4.0, spread=0.7, prefill=0.05, metrics=False, seed=0):
        self.slots, self.delay, self.spread, self.prefill = slots, delay, spread, prefill
        self.metrics = metrics
        self.workers = []
        self.now = 0.0
        self.running = 0
        self._random = random.Random(seed)
        self._queue, self._events, self._order = deque(), [], itertools.count()
        self._ticks = 0

    def join(self):
        self.workers.append(Worker(Throttle(None)))
        return self

    def run(self, seconds):
        """The share of slot time that was used, and the longest queue, in this stretch."""
        busy = longest = 0
        for worker in self.workers:
            worker.done = 0
        for _ in range(ticks := round(seconds / TICK)):
            self._ticks += 1
            while self._events and self._events[0][0] <= self._ticks * TICK:
                self.now, _, action, *details = heapq.heappop(self._events)
                action(*details)
            self.now = self._ticks * TICK
            for worker in self.workers:
                self._tick(worker)
            busy += self.running
            longest = max(longest, len(self._queue))
        return busy / ticks / self.slots, longest

    def _tick(self, worker):
        if self.metrics and self._ticks % 5 == 0:
            worker.throttle.measured(Load(self.running, len(self._queue)), worker.in_flight)
        counts = worker.in_flight, worker.streaming, worker.in_flight - worker.streaming
        worker.throttle.observe(self.now, self.now + 0.05, *counts)
        self._feed(worker)

    def _feed(self, worker):
        while worker.in_flight < worker.throttle.limit:
            worker.in_flight += 1
            self._queue.append((worker, self.now))
        while self._queue and self.running < self.slots:
            self.running += 1
            worker, sent = self._queue.popleft()
            took = self.delay * self._random.lognormvariate(-(self.spread**2) / 2, self.spread)
            self._after(took * self.prefill, self._first_token, worker, sent)
            self._after(took, self._finish, worker, sent, took * (1 - self.prefill))

    def _after(self, seconds, *event):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), *event))

    def _first_token(self, worker, sent):
        worker.streaming += 1
        worker.throttle.started(sent, self.now)

    def _finish(self, worker, sent, streamed):
        self.running -= 1
        worker.streaming -= 1
        worker.in_flight -= 1
        worker.done += 1
        worker.throttle.answered(self.now - streamed - sent, streamed)
        self._feed(worker)
