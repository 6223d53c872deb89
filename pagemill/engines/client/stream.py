"""A reply, put together from server-sent events."""

import json
import re
from dataclasses import dataclass
from typing import Any

import orjson

from pagemill.engines.client.request_errors import AmbiguousError

LONGEST_LINE = 64 * 2**20
_MANY_EVENTS = 1000
"""A read of fewer bytes is not searched for a run of tokens."""
_TEXT_EVENT = re.compile(rb'\n(data:[^\n]*?"(?:content|text)": ?")[^"\\\n]+("[^\n]*\n\r?\n)')


@dataclass(frozen=True)
class _Envelope:
    """The bytes around each token. Engines repeat them, so a run of tokens needs one parse."""

    head: bytes
    tail: bytes

    @staticmethod
    def find(data: bytes) -> "_Envelope | None":
        if not (match := _TEXT_EVENT.search(data)):
            return None
        probe, plain = Stream(), Stream()
        plain.text = ["x"]
        probe.read_lines(match[1] + b"x" + match[2])
        return _Envelope(match[1], match[2]) if vars(probe) == vars(plain) else None

    def split(self, data: bytes) -> tuple[bytes, list[str], bytes] | None:
        """What comes before a run of plain tokens, the tokens, and what comes after."""
        pieces = data.split(self.tail + self.head)
        if len(pieces) < 3:
            return None
        try:
            tokens = orjson.loads(b'["%b"]' % b'","'.join(pieces[1:-1]))
        except orjson.JSONDecodeError:  # An event of another shape lies among them.
            return None
        return pieces[0] + self.tail, tokens, self.head + pieces[-1]


class Stream:
    """Collects the text, usage and ending of one reply from the bytes that it is fed."""

    def __init__(self) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.finish_reason: str | None = None
        self.usage: dict[str, Any] = {}
        self.error: object = None
        self.done = False
        self._rest = b""
        self._envelope: _Envelope | None = None

    @property
    def pieces(self) -> int:
        """How many events have carried text. Pings and empty events are not progress."""
        return len(self.text) + len(self.reasoning)

    def feed(self, data: bytes) -> None:
        if len(data) > _MANY_EVENTS:
            self._envelope = self._envelope or _Envelope.find(data)
            if self._envelope and (run := self._envelope.split(data)):
                before, tokens, data = run
                self.read_lines(before)
                self.text += filter(None, tokens)
        self.read_lines(data)

    def read_lines(self, data: bytes) -> None:
        lines = (self._rest + data).split(b"\n")
        self._rest = lines.pop()
        if len(self._rest) > LONGEST_LINE:
            raise AmbiguousError("the reply is not a stream of events")
        for line in lines:
            if line.startswith(b"data:"):
                self.take(line[5:])
            elif line.startswith(b"error:"):
                self.error = line[6:]

    def take(self, data: bytes) -> None:
        """Read one event, or the whole body from a server that does not stream."""
        if len(data) < 16 and data.strip() in (b"[DONE]", b""):
            self.done |= bool(data.strip())
            return
        try:
            event = orjson.loads(data)
        except orjson.JSONDecodeError:
            event = _load_leniently(data)
        try:
            self._add(event)
        except (AttributeError, KeyError, TypeError):
            raise AmbiguousError("the reply holds an event of an unknown shape") from None

    def _add(self, event: dict[str, Any]) -> None:
        if choices := event.get("choices"):
            choice = choices[0]
            delta = choice.get("delta") or choice.get("message") or choice
            if text := delta.get("content") or delta.get("text"):
                self.text.append("" + text)
            if thought := delta.get("reasoning_content") or delta.get("reasoning"):
                self.reasoning.append("" + thought)
            if reason := choice.get("finish_reason"):
                self.finish_reason = "" + reason
        elif event.get("object") == "error":
            self.error = event
        if event.get("usage"):
            self.usage = dict(event["usage"].items())
        if event.get("error"):
            self.error = event

    def count(self, name: str, estimate: int) -> int:
        """A token count from the server's usage report, if one came."""
        count = self.usage.get(name)
        return count if isinstance(count, int) else estimate


def _load_leniently(data: bytes) -> Any:
    """Parse JSON with invalid UTF-8 or half a surrogate pair, as when a token splits one."""
    try:
        event = json.loads(data.decode(errors="replace"))
        whole = json.dumps(event, ensure_ascii=False).encode("utf-16", "surrogatepass")
        return json.loads(whole.decode("utf-16", "replace"))
    except (ValueError, RecursionError):
        raise AmbiguousError("the reply holds an event that is not JSON") from None
