"""Measures pagemill, beside olmOCR and datatrove, through the real command. Linux only.

Corpora and the peers' environments are kept in ~/.cache/pagemill-bench.
Exits 1 if a measurement could not be made, and 3 if a target was missed.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import psutil

from bench import (
    books,
    busy,
    correct,
    fleet,
    grouping,
    memory,
    pages,
    server,
    small,
    start,
    vllm,
    workers,
)
from bench.harness.figure import Invalid, require
from bench.harness.session import Session


def _script(module, flag, size):
    """A script that prints its own figures."""

    def measure(session):
        command = [sys.executable, "-m", module, flag, str(session.scaled(size))]
        code = subprocess.run(command, env=session.environment).returncode
        require(not code, f"python -m {module} ended with {code}")
        return ()

    return measure, f"python -m {module}"


MEASUREMENTS = {
    "pages": (pages.measure, pages.__doc__),
    "auto": (pages.measure_auto, pages.measure_auto.__doc__),
    "masters": (pages.measure_masters, pages.measure_masters.__doc__),
    "files": (small.measure_files, small.measure_files.__doc__),
    "images": (small.measure_images, small.measure_images.__doc__),
    **{
        module.__name__.removeprefix("bench."): (module.measure, module.__doc__.splitlines()[0])
        for module in (books, busy, correct, start, memory, grouping, workers, vllm, server)
    },
    "checked": (busy.measure_checked, busy.measure_checked.__doc__),
    "downloads": (fleet.measure_downloads, fleet.measure_downloads.__doc__),
    "distant": (fleet.measure_distant, fleet.measure_distant.__doc__),
    "tail": (fleet.measure_tail, fleet.measure_tail.__doc__),
    "ledger": _script("bench.ledger", "--pages", 10_000_000),
    "listing": _script("bench.listing", "--files", 1_000_000),
}
ONLY_WHEN_NAMED = ("vllm", "server")


def parse():
    names = "\n".join(f"  {name:<10}{about}" for name, (_, about) in MEASUREMENTS.items())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"measurements:\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="default: all but vllm and server")
    add("--data", type=Path, help="real pages, in documents/files and scans; default: made ones")
    add("--scale", type=float, default=1, help="multiplies sizes and durations")
    add("--full", action="store_true", help="memory: 3,000 pages, 100,000 files and 5 GB")
    add("--own-cores", action="store_true", help="vllm: the engine and its clients share no core")
    add("--no-peers", dest="peers", action="store_false", help="leave out olmOCR and datatrove")
    add(
        "--baseline",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="pages, files and images: also measure this other version's `pagemill` command",
    )
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add("--server", metavar="URL", help="your own server; its key goes in PAGEMILL_API_KEY")
    add("--model", metavar="NAME", help="the model that it serves")
    add("--model-profile", metavar="NAME", help="if the model's name does not tell")
    add("--source", help="your own pages for --server: a file, a folder or s3://bucket/prefix")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MEASUREMENTS):
        parser.error(f"no such measurement: {', '.join(unknown)}")
    if bool(options.server) != bool(options.model) or (options.source and not options.server):
        parser.error("--server and --model go together, and --source needs them")
    if options.server and set(options.names) - set(ONLY_WHEN_NAMED):
        parser.error("only server and vllm can use --server")
    if options.data and not all((options.data / part).is_dir() for part in ("documents", "scans")):
        parser.error(f"{options.data} must hold documents/ and scans/")
    if options.scale <= 0:
        parser.error("--scale must be above 0")
    usual = [name for name in MEASUREMENTS if name not in ONLY_WHEN_NAMED]
    options.names = options.names or (["server"] if options.server else usual)
    return options


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}"
    )


def take(name, session):
    measure, about = MEASUREMENTS[name]
    result = {"figures": [], "error": None, "load_before": os.getloadavg()[0]}
    began = time.monotonic()
    print(f"\n{name}: {about}", flush=True)
    try:
        for figure in measure(session):
            print(figure, flush=True)
            result["figures"].append(asdict(figure) | {"met": figure.met})
    except Invalid as error:
        result["error"] = str(error)
        print(f"  INVALID: {error}")
    result |= {"seconds": time.monotonic() - began, "load_after": os.getloadavg()[0]}
    ending = (
        "  Took {seconds:.0f} s. Load average {load_before:.1f} before, {load_after:.1f} after."
    )
    print(ending.format(**result), flush=True)
    return result


def main():
    options, results = parse(), {}
    facts = {"hardware": hardware(), "pages": "real" if options.data else "made"}
    facts["scale"] = options.scale
    print("{hardware}; {pages} pages; scale {scale:g}".format(**facts), flush=True)
    with tempfile.TemporaryDirectory(prefix="pagemill-bench-") as scratch:
        session = Session(options, Path(scratch))
        for name in options.names:
            results[name] = take(name, session)
            if options.json:
                options.json.write_text(json.dumps(facts | {"measurements": results}, indent=2))
    if any(result["error"] for result in results.values()):
        return 1
    figures = (figure for result in results.values() for figure in result["figures"])
    return 3 if any(figure["met"] is False for figure in figures) else 0


if __name__ == "__main__":
    sys.exit(main())
