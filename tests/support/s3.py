"""A real S3 server on loopback, and a proxy that makes it misbehave."""

import http.client
import json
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
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import boto3
from botocore.config import Config

MINIO = os.environ.get("PAGEMILL_TEST_MINIO")
SEAWEEDFS = None if MINIO else os.environ.get("PAGEMILL_TEST_SEAWEEDFS")
MOTO = not (MINIO or SEAWEEDFS)
KEY, SECRET = "testing", "testing-secret"


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]


def _moto(folder: str, port: int) -> tuple[list[str], dict[str, str]]:
    return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], {}


def _minio(folder: str, port: int) -> tuple[list[str], dict[str, str]]:
    command = [MINIO, "server", f"{folder}/data", "--address", f"127.0.0.1:{port}"]
    return [*command, "--certs-dir", f"{folder}/certs"], {
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }


def _seaweedfs(folder: str, port: int) -> tuple[list[str], dict[str, str]]:
    parts = ("master.port", "volume.port", "filer.port")
    names = (*parts, *(f"{part}.grpc" for part in parts), "s3.port.grpc")
    others = [other for other in _free_ports(len(names) + 1) if other != port]
    flags = {
        **dict(zip(names, others, strict=False)),
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3": "true",
        "s3.ip.bind": "127.0.0.1",
        "s3.port": port,
        "s3.port.iceberg": 0,
        "s3.localSocket": f"{folder}/s3.sock",
        "filer.localSocket": f"{folder}/filer.sock",
        "master.telemetry": "false",
        # Each bucket takes several volumes, and each test makes a bucket.
        "master.volumeSizeLimitMB": 64,
        "volume.max": 5000,
    }
    command = [SEAWEEDFS, "server", *(f"-{name}={value}" for name, value in flags.items())]
    return command, {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


class S3Server:
    """moto, or the binary that PAGEMILL_TEST_MINIO or else PAGEMILL_TEST_SEAWEEDFS names."""

    def __init__(self) -> None:
        [port] = _free_ports(1)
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
        server = _minio if MINIO else _seaweedfs if SEAWEEDFS else _moto
        command, settings = server(self._folder, port)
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

    def make_public(self, bucket: str) -> None:
        """Let anyone list and read the bucket."""
        # moto has a right of its own for HEAD.
        actions = ["s3:ListBucket", "s3:GetObject", *(["s3:HeadObject"] if MOTO else [])]
        statement = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": actions,
            "Resource": [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"],
        }
        policy = {"Version": "2012-10-17", "Statement": [statement]}
        self.client.put_bucket_policy(Bucket=bucket, Policy=json.dumps(policy))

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


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    """With names in lower case. Without a content-length, closing the connection ends the body."""
    body: bytes = b""


def error_reply(status: int, code: str) -> Reply:
    body = f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()
    return Reply(status, {"content-length": str(len(body))}, body)


ERRORS = {
    "500": (500, "InternalError"),
    "503": (503, "ServiceUnavailable"),
    "throttle": (503, "SlowDown"),
    "denied": (403, "AccessDenied"),
    "bad-key": (403, "InvalidAccessKeyId"),
    "expired": (400, "ExpiredToken"),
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
        self.rule: Callable[[Seen], str | Reply | None] = lambda request: None
        """Picks a fault or a reply for single requests, outside the spells of `fail_for`."""
        self.rewrite: Callable[[Seen, Reply], Reply] = lambda request, reply: reply
        """Changes the server's replies, to imitate another server."""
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

    def fault_for(self, request: Seen) -> str | Reply | None:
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
        request = Seen(self.command, self.path, headers)
        fault = proxy.fault_for(request)
        if isinstance(fault, Reply):
            self._reply(fault)
        elif fault in ERRORS:
            self._reply(error_reply(*ERRORS[fault]))
        elif fault in ("hang", "reset"):
            proxy.closed.wait(60 if fault == "hang" else 0)
            self._reset()
        else:
            reply = proxy.rewrite(request, self._forward(headers, body))
            if fault == "lose-reply" or (fault == "truncate" and not reply.body):
                self._reset()
            elif fault == "truncate":
                self._reply(Reply(reply.status, reply.headers, reply.body[: len(reply.body) // 2]))
                self.close_connection = True
            else:
                self._reply(reply)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _forward(self, headers: dict[str, str], body: bytes) -> Reply:
        upstream = http.client.HTTPConnection(self.server.proxy.upstream, timeout=120)
        try:
            passed = {name: value for name, value in headers.items() if name != "expect"}
            upstream.request(self.command, self.path, body, passed)
            reply = upstream.getresponse()
            content = reply.read()
        finally:
            upstream.close()
        own = ("connection", "transfer-encoding", "content-length")
        kept = {k.lower(): value for k, value in reply.getheaders() if k.lower() not in own}
        length = reply.getheader("Content-Length") or str(len(content))
        return Reply(reply.status, kept | {"content-length": length}, content)

    def _reply(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if "content-length" not in reply.headers:
            self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def _reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
