"""A real S3 server on loopback, and a proxy that makes it misbehave."""

import http.client
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import boto3
from botocore.config import Config

MINIO = os.environ.get("PAGEMILL_TEST_MINIO")
KEY, SECRET = "testing", "testing-secret"


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class S3Server:
    """moto, or MinIO where PAGEMILL_TEST_MINIO names its binary."""

    def __init__(self) -> None:
        port = _free_port()
        self.endpoint = f"http://127.0.0.1:{port}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self.endpoint,
        }
        self._folder = tempfile.mkdtemp(prefix="pagemill-s3-")
        self._process = self._start(port)
        self.client = boto3.Session(KEY, SECRET, region_name="us-east-1").client(
            "s3",
            endpoint_url=self.endpoint,
            config=Config(retries={"total_max_attempts": 1}, max_pool_connections=32),
        )
        self._wait_until_ready()

    def _start(self, port: int) -> subprocess.Popen:
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        settings = {}
        if MINIO:
            command = [MINIO, "server", f"{self._folder}/data", "--address", f"127.0.0.1:{port}"]
            command += ["--certs-dir", f"{self._folder}/certs"]
            settings = {
                "MINIO_ROOT_USER": KEY,
                "MINIO_ROOT_PASSWORD": SECRET,
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
                "MINIO_CALLHOME_ENABLE": "off",
            }
        return subprocess.Popen(
            command,
            env=os.environ | settings,
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + 180
        while True:
            try:
                self.client.list_buckets()
                return
            except Exception:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    self.close()
                    raise
                time.sleep(0.1)

    def new_bucket(self) -> str:
        """The name of a new, empty bucket."""
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    headers: dict[str, str]
    """With names in lower case."""


ERRORS = {
    "500": (500, "InternalError"),
    "503": (503, "ServiceUnavailable"),
    "throttle": (503, "SlowDown"),
    "denied": (403, "AccessDenied"),
    "bad-key": (403, "InvalidAccessKeyId"),
    "full": (507, "XMinioStorageFull"),
    "unimplemented": (501, "NotImplemented"),
}
BREAKS = ("reset", "hang", "truncate", "lose-reply")
"""`truncate` and `lose-reply` pass the request on, and spoil the reply."""
OUTAGES = ("500", "503", "throttle", *BREAKS)
"""The faults that a client should wait out."""


class FlakyProxy:
    """Passes requests on, and logs them in `requests`. A fault is one of ERRORS or BREAKS."""

    def __init__(self, endpoint: str) -> None:
        self.requests: list[Seen] = []
        self.rule: Callable[[Seen], str | None] = lambda request: None
        """Picks a fault for single requests, outside the spells of `fail_for`."""
        self.upstream = urlsplit(endpoint).netloc
        self.closed = threading.Event()
        self._spell = (0.0, "")
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def fail_for(self, seconds: float, how: str = "503") -> None:
        """Spoil every request from now on, for this long. Returns at once."""
        if how not in (*ERRORS, *BREAKS):
            raise ValueError(f"unknown fault {how!r}")
        self._spell = (time.monotonic() + seconds, how)

    def fault_for(self, request: Seen) -> str | None:
        self.requests.append(request)
        until, how = self._spell
        return how if time.monotonic() < until else self.rule(request)

    def close(self) -> None:
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    proxy: FlakyProxy


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError, http.client.HTTPException):
            super().handle()

    def _serve(self) -> None:
        proxy = self.server.proxy
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        fault = proxy.fault_for(Seen(self.command, self.path, headers))
        if fault in ERRORS:
            status, code = ERRORS[fault]
            error = f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()
            self._reply(status, [("Content-Length", str(len(error)))], error)
        elif fault in ("hang", "reset"):
            proxy.closed.wait(60 if fault == "hang" else 0)
            self._reset()
        else:
            status, reply_headers, reply = self._forward(headers, body)
            if fault == "lose-reply" or (fault == "truncate" and not reply):
                self._reset()
            elif fault == "truncate":
                self._reply(status, reply_headers, reply[: len(reply) // 2])
                self.close_connection = True
            else:
                self._reply(status, reply_headers, reply)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _forward(self, headers: dict[str, str], body: bytes) -> tuple[int, list, bytes]:
        upstream = http.client.HTTPConnection(self.server.proxy.upstream, timeout=120)
        try:
            passed = {name: value for name, value in headers.items() if name != "expect"}
            upstream.request(self.command, self.path, body, passed)
            reply = upstream.getresponse()
            content = reply.read()
        finally:
            upstream.close()
        own = ("connection", "transfer-encoding", "content-length")
        kept = [(name, value) for name, value in reply.getheaders() if name.lower() not in own]
        length = reply.getheader("Content-Length") or str(len(content))
        return reply.status, [*kept, ("Content-Length", length)], content

    def _reply(self, status: int, headers: list, body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
