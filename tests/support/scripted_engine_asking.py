"""Short ways for tests to ask an `EngineGroup`."""

import asyncio
import contextlib
import time
from pathlib import Path

import psutil

from pagemill.core.errors import PagemillError
from pagemill.core.messages import Launch, Message, Request, Sampling
from pagemill.engines.group import EngineGroup
from pagemill.settings import ModelSettings
from tests.support.scripted_engine import MODEL, last_text

CANARY = "tweet"


def say(content, max_tokens=100, **fields):
    return Request([Message("user", content)], Sampling(max_tokens), **fields)


def on(text, fault):
    """A script that gives `fault` to the requests whose text is `text`."""
    return lambda body: fault if last_text(body) == text else None


def asked(engine):
    return [last_text(body) for body in engine.requests]


@contextlib.asynccontextmanager
async def grouped(*engines, home=Path(), key=None, patience=30, canary=None, **settings):
    launch, canary = settings.pop("launch", Launch()), canary or say(CANARY, 4)
    settings = ModelSettings(**{"model": MODEL, "server": [e.url for e in engines], **settings})
    group = EngineGroup(
        settings, launch, lambda _: canary, home=home, api_key=key, patience=patience
    )
    try:
        yield group
    finally:
        await group.close()


async def ask(group, request):
    async with group.session() as model:
        return await model.ask(say(request) if isinstance(request, str) else request)


async def outcomes(group, requests):
    """Each request's text, or the error that it ended in."""

    async def outcome(request):
        try:
            return (await ask(group, request)).text
        except PagemillError as error:
            return error

    return await asyncio.gather(*map(outcome, requests))


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
