"""What the local server adds to Prefect's web application."""

import asyncio
import base64
import re
import secrets
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from pagemill.services import pages

BUSY_SECONDS = 20
_SIDEBAR_LINK = (
    "<style>#pagemill{position:fixed;z-index:20;top:18px;left:84px;padding:6px 12px;"
    "border:1px solid #8886;border-radius:6px;font-size:14px;font-weight:600}"
    "@media(max-width:767px){#pagemill{display:none}}</style>"
    f'<a id="pagemill" href="{pages.ALL_JOBS}">pagemill jobs</a>'
)


class SameOriginOnly:
    """Refuses requests that a page from another origin makes. CORS would only hide the reply."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            origin = headers.get("origin")
            if origin is not None and origin.partition("://")[2] != headers.get("host"):
                refusal = PlainTextResponse("Requests from other origins are refused.", 403)
                app = refusal if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)


class RepeatWhenBusy:
    """Repeats a request that Prefect answers with 503, as its clients do and its UI does not.

    SQLite does not wait for its lock in a transaction that reads before it writes. So a form that
    is submitted while anything else writes would be lost.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self._app(scope, receive, send)
        body, give_up = await Request(scope, receive).body(), time.monotonic() + BUSY_SECONDS
        while time.monotonic() < give_up:
            if await self._answer(dict(scope), body, receive, send, unless_busy=True):
                return None
            await asyncio.sleep(0.2)
        await self._answer(scope, body, receive, send, unless_busy=False)
        return None

    async def _answer(
        self, scope: Scope, body: bytes, receive: Receive, send: Send, *, unless_busy: bool
    ) -> bool:
        """Pass the request on, and return whether its reply was sent."""
        unread: list[Message] = [{"type": "http.request", "body": body}]
        is_busy = False

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def forward(message: Message) -> None:
            nonlocal is_busy
            is_busy |= unless_busy and message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
            if not is_busy:
                await send(message)

        try:
            await self._app(scope, replay, forward)
        except Exception:
            # Starlette raises the error again after it has answered.
            if not is_busy:
                raise
        return not is_busy


class OwnPages:
    """Serves the addresses of `pages`, from the folder that it names."""

    def __init__(self, app: ASGIApp, folder: Path, auth: str) -> None:
        self._app, self._folder = app, folder
        self._authorization = b"Basic " + base64.b64encode(auth.encode())
        routes = [Route(pages.ALL_JOBS, self._jobs), Route(pages.REVIEWS + "/{key}", self._review)]
        self._router = Router(routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and scope["path"].startswith(pages.ALL_JOBS)
        await (self._router if is_ours else self._app)(scope, receive, send)

    def _jobs(self, request: Request) -> Response:
        if links := list(self._folder.glob(f"{pages.OVERVIEW_PREFIX}????????")):
            newest = max(links, key=lambda link: link.stat().st_mtime)
            return RedirectResponse(urlsplit(newest.read_text(encoding="utf-8")).path)
        return PlainTextResponse("No job has been run or deployed from this machine yet.", 404)

    def _review(self, request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()
        if not secrets.compare_digest(given, self._authorization):
            challenge = {"WWW-Authenticate": 'Basic realm="pagemill"'}
            return PlainTextResponse("Log in as `pagemill up` shows.", 401, challenge)
        key = request.path_params["key"]
        if not (re.fullmatch("[a-z0-9-]+", key) and (self._folder / f"{key}.html").is_file()):
            return PlainTextResponse("There is no such review. `pagemill review` writes one.", 404)
        # Whoever can write to DEST can write this file, so it must not act as Prefect's UI.
        headers = {"Content-Security-Policy": "sandbox allow-scripts", "Cache-Control": "no-store"}
        return FileResponse(self._folder / f"{key}.html", headers=headers)


def link_from_sidebar(index: Path) -> None:
    """Add a link to the list of all jobs to our copy of the UI, which has no menu for artifacts."""
    with suppress(OSError):
        html = index.read_text(encoding="utf-8")
        if 'id="pagemill"' not in html:
            index.write_text(html.replace("</body>", f"{_SIDEBAR_LINK}</body>"), encoding="utf-8")
