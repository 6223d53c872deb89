"""Several `pagemill worker`s on one job, each with a slow scripted engine of its own."""

import asyncio
import random
import signal
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress

from psycopg.conninfo import conninfo_to_dict

from bench.harness import corpora, replies
from bench.harness.figure import Figure, require
from bench.harness.meter import Meter
from bench.harness.prose import prose
from bench.harness.session import (
    NO_TEXT_LAYER,
    OLMOCR_PROFILE,
    attached,
    require_running,
    wait_until,
)
from tests.support.documents import text_pdf
from tests.support.postgres import Cluster
from tests.support.s3 import FlakyProxy, S3Server
from tests.support.scripted_engine import ScriptedEngine

SLOTS = 4
# Small images and no check, so that two cores can feed every engine.
OCR = *OLMOCR_PROFILE, *NO_TEXT_LAYER, "--image-size", "400", "--verify", "off"
ROUND_TRIP = 0.02


def measure_downloads(session):
    """How often four workers together download each file, planning aside."""
    with ExitStack() as stack:
        s3 = stack.enter_context(closing(S3Server()))
        proxy = stack.enter_context(closing(FlakyProxy(s3.endpoint)))
        environment = _environment(stack, session) | s3.environment
        environment["AWS_ENDPOINT_URL"] = proxy.endpoint
        engines = _engines(stack, 4, seconds=0.5)
        files = session.scaled(40, least=8)
        jobs = {
            "PDFs of 20 pages": ("ocr", _books(session, [20] * files), OCR),
            "text files": ("correct", corpora.text_files(files * 2, words=1500).folder, ()),
        }
        for name, (kind, folder, flags) in jobs.items():
            bucket, out = s3.new_bucket(), session.new_folder()
            paths = [path for path in folder.rglob("*") if path.is_file()]
            for path in paths:
                s3.client.upload_file(str(path), bucket, f"in/{path.name}")
            job = kind, f"s3://{bucket}/in", out, *attached(engines[0]), *flags
            with Meter() as meter:
                session.start(meter, *job, "--plan-only", environment=environment).finish(0)
                proxy.requests.clear()
                before = [engine.completed for engine in engines]
                for worker in _workers(session, meter, out, engines, environment):
                    worker.finish(0)
            shares = [engine.completed - n for engine, n in zip(engines, before, strict=True)]
            require(all(shares), f"a worker did nothing: {shares}")
            gets = sum(r.method == "GET" and f"/{bucket}/in/" in r.path for r in proxy.requests)
            note = f"{gets} downloads of {len(paths)} files; the workers did {shares} units"
            yield Figure(f"Downloads of each file: {name}", gets / len(paths), "", note, None, 1.3)


def measure_distant(session):
    """The steady rate of 16 workers against that of one, 20 ms from Postgres."""
    seconds, warm_up, window = 4, session.scaled(30, least=10), session.scaled(60, least=10)
    # The first workers are at it while the last ones start.
    corpus = corpora.records(round(17 * SLOTS / seconds * (warm_up + window + 120)))
    out, rates = session.new_folder(), {}
    with ExitStack() as stack:
        near = _environment(stack, session)
        url = stack.enter_context(_far_from(near["PAGEMILL_DATABASE_URL"]))
        engines = _engines(stack, 16, seconds, spread=0.2)
        with Meter() as meter:
            job = "correct", corpus.folder, out, *attached(engines[0]), "--plan-only"
            session.start(meter, *job, environment=near).finish(0)
        for size in (1, 16):
            with Meter() as meter:
                used, far = engines[:size], near | {"PAGEMILL_DATABASE_URL": url}
                workers = _workers(session, meter, out, used, far)
                rates[size] = _busy_share(used, workers, warm_up, window)
    note = f"the engines were {rates[1]:.1%} busy with one worker, and {rates[16]:.1%} with 16"
    yield Figure(
        "16 workers, 20 ms from Postgres", 100 * rates[16] / rates[1], "% linear", note, 90
    )


def measure_tail(session):
    """The share of a run's time that its last 2% of pages take on 8 workers."""
    pages, draw, sizes = session.scaled(2400, least=200), random.Random(0), []
    while sum(sizes) < pages * 0.75:
        sizes.append(min(round(draw.lognormvariate(2.5, 1.2)) + 1, pages // 10))
    # One document has a quarter of the pages, so it must be shared.
    folder, out = _books(session, [*sizes, pages - sum(sizes)]), session.new_folder()
    with ExitStack() as stack:
        environment, engines = _environment(stack, session), _engines(stack, 8, seconds=2)
        with Meter() as meter:
            job = "ocr", folder, out, *attached(engines[0]), *OCR, "--plan-only"
            session.start(meter, *job, environment=environment).finish(0)
            workers = _workers(session, meter, out, engines, environment)
            wait_until(lambda: any(engine.count for engine in engines), *workers)
            times = [time.monotonic()]
            for share in (0.98, 1):
                wait_until(lambda s=share: _answered(engines) >= s * pages, seconds=1800)
                times.append(time.monotonic())
            for worker in workers:
                worker.finish(0)
            exited = time.monotonic()
    require(_answered(engines) == pages, f"{_answered(engines)} replies for {pages} pages")
    began, nearly, ended = times
    note = (
        f"{ended - nearly:.1f} s of {ended - began:.0f} s from first request to last reply; "
        f"the last worker exited {exited - ended:.1f} s later"
    )
    share = 100 * (ended - nearly) / (ended - began)
    yield Figure(f"The last 2% of {pages} pages", share, "% of time", note, at_most=5)


def _answered(engines):
    return sum(engine.completed for engine in engines)


def _busy_share(engines, workers, warm_up, window):
    for engine in engines:
        wait_until(lambda engine=engine: engine.running, *workers)
    time.sleep(warm_up)
    for engine in engines:
        engine.reset_stats()
    time.sleep(window)
    share = sum(engine.busy_share for engine in engines) / len(engines)
    require_running(*workers)
    for worker in workers:
        worker.signal(signal.SIGTERM)
    for worker in workers:
        worker.finish(4)
    return share


def _environment(stack, session):
    cluster = stack.enter_context(closing(Cluster(session.new_folder())))
    return session.environment | {"PAGEMILL_DATABASE_URL": cluster.new_ledger()}


def _engines(stack, count, seconds, spread=0.3):
    draw = random.Random(0).lognormvariate
    options = {"slots": SLOTS, "steps": 1, "keep_requests": False}
    options["delay"] = lambda body: seconds * draw(-(spread**2) / 2, spread)
    return [stack.enter_context(ScriptedEngine(replies.reply, **options)) for _ in range(count)]


def _workers(session, meter, out, engines, environment):
    return [
        session.start(meter, "worker", out, "--server", engine.url, environment=environment)
        for engine in engines
    ]


def _books(session, sizes):
    folder = session.new_folder()
    for book, size in enumerate(sizes):
        pages = [prose(book * 100_000 + page, 30) for page in range(size)]
        text_pdf(folder / f"{book:04}.pdf", pages)
    return folder


@contextmanager
def _far_from(url):
    """The URL of a relay to that Postgres's socket, which holds up all that the server says."""
    address = conninfo_to_dict(url)
    socket = f"{address['host']}/.s.PGSQL.{address.get('port', 5432)}"
    loop = asyncio.new_event_loop()

    async def pass_on(reader, writer, delay):
        with suppress(OSError):
            while data := await reader.read(2**16):
                loop.call_later(delay, writer.write, data)
        loop.call_later(delay, writer.close)

    async def connect(from_client, to_client):
        from_server, to_server = await asyncio.open_unix_connection(socket)
        await asyncio.gather(
            pass_on(from_client, to_server, 0), pass_on(from_server, to_client, ROUND_TRIP)
        )

    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    port = server.sockets[0].getsockname()[1]
    user = ":".join(address[name] for name in ("user", "password") if name in address)
    try:
        yield f"postgresql://{user}@127.0.0.1:{port}/{address['dbname']}"
    finally:
        loop.call_soon_threadsafe(server.close)
