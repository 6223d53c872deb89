"""The scripted engine in a process of its own, or as an executable for `--engine-path`.

Both take `ScriptedEngine`'s options as JSON values, and besides them:

- `script`: the path of a Python file that may define `reply`, `fault` and `delay`;
- `spread`: makes `delay` the mean of a log-normal distribution with this sigma;
- `start_delay`: seconds before it listens.
"""

import asyncio
import json
import os
import random
import runpy
import shlex
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path
from subprocess import PIPE

from tests.support.scripted_engine import MODEL, ScriptedEngine

ROOT = Path(__file__).resolve().parents[2]
BOOT = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import {__name__} as m; m.main()"
NAME_FLAGS = ("--served-model-name", "--served_model_name", "--alias")
CONTEXT_FLAGS = ("--max-model-len", "--context-length", "--max_seq_len")
KEY_VARIABLES = {"vllm": "VLLM_API_KEY", "fastdeploy": "FD_API_KEY", "llamacpp": "LLAMA_API_KEY"}


class EngineProcess:
    """`with EngineProcess(slots=64, delay=4, spread=0.6) as engine: engine.url; engine.stats()`"""

    def __init__(self, **options):
        self.options = {"keep_requests": False, **options}
        self.model = options.get("model", MODEL)

    def __enter__(self):
        command = [sys.executable, "-c", BOOT, json.dumps(self.options, default=str)]
        self.process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True)
        self.pid = self.process.pid
        self.url = self.process.stdout.readline().split()[-1]
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def stats(self, reset=False):
        method = "DELETE" if reset else "GET"
        request = urllib.request.Request(f"{self.url}/scripted/stats", method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)


class FakeExecutable:
    """A file in `folder` that takes an engine's real launch flags. Give `path` as --engine-path.

    Like the real ones it has a child process, and SGLang's way of printing its key.
    """

    def __init__(self, folder, dialect="vllm", **options):
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"fake-{dialect}"
        self._record = folder / f"fake-{dialect}.launches"
        options = {"dialect": dialect, "keep_requests": False, "record": self._record, **options}
        command = shlex.join([sys.executable, "-c", BOOT, json.dumps(options, default=str)])
        self.path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.path.chmod(0o755)

    @property
    def launches(self):
        """For each start so far: its `args`, `env`, `key`, `url`, `pid` and `child`'s pid."""
        lines = self._record.read_text().splitlines() if self._record.exists() else []
        return [json.loads(line) for line in lines]


class _Mortal(ScriptedEngine):
    async def crash(self, back_after=None):
        if back_after is None:
            print("RuntimeError: the scripted engine was told to die", flush=True)
            os._exit(1)
        await super().crash(back_after)


def _flag(args, *names):
    values = [args[index + 1] for index, arg in enumerate(args) if arg in names]
    return values[-1] if values else None


def _launched_with(args, dialect, record):
    if "--no-such-flag" in args:
        print("error: unrecognized arguments: --no-such-flag")
        sys.exit(2)
    key = os.environ.get(KEY_VARIABLES.get(dialect, ""))
    if dialect == "sglang" and (config := _flag(args, "--config")):
        import yaml

        key = yaml.safe_load(Path(config).read_text()).get("api-key")
    print(f"server_args: api_key={key!r}", flush=True)
    port = int(_flag(args, "--port"))
    child = subprocess.Popen(["sleep", "3600"], start_new_session=True)
    launch = {"args": args, "env": dict(os.environ), "key": key, "url": f"http://127.0.0.1:{port}"}
    with Path(record).open("a") as file:
        print(json.dumps({**launch, "pid": os.getpid(), "child": child.pid}), file=file)
    options = {"port": port, "api_key": key, "model": _flag(args, *NAME_FLAGS) or MODEL}
    if context := _flag(args, *CONTEXT_FLAGS):
        options["context"] = int(context)
    return options


async def _serve(start_delay=0, **options):
    engine = _Mortal(**options)
    await engine.listen(start_delay)
    print("Listening on", engine.url, flush=True)
    await asyncio.Event().wait()


def _end_with_parent():
    os.read(0, 1)
    os._exit(0)


def main():
    options = json.loads(sys.argv[1])
    if record := options.pop("record", None):
        options |= _launched_with(sys.argv[2:], options["dialect"], record)
    else:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    if sigma := options.pop("spread", None):
        mean, draw = options["delay"], random.Random(0).lognormvariate
        options["delay"] = lambda body: mean * draw(-(sigma**2) / 2, sigma)
    if script := options.pop("script", None):
        names = runpy.run_path(script)
        options |= {name: names[name] for name in ("reply", "fault", "delay") if name in names}
    asyncio.run(_serve(**options))
