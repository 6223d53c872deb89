"""A request as bytes on the wire."""

from binascii import b2a_base64
from collections.abc import Iterator

import orjson
from aiohttp import Payload
from aiohttp.abc import AbstractStreamWriter

from pagemill.core.errors import ReplyError
from pagemill.core.messages import Image, Message, Request
from pagemill.engines.backends.base import Engine, Json

IMAGE_PIECE = 3 * 2**16
"""A multiple of three, so that the pieces' base64 joins up."""

# JSON never holds a raw NUL, so one can mark each place where an image goes.
_IMAGE_PLACE = b"\0"


def encode(request: Request, engine: Engine, model: str, max_tokens: int) -> "bytes | ImageBody":
    images: list[bytes] = []
    body: Json = {"model": model, "max_tokens": max_tokens}
    if isinstance(request.content, str):
        body["prompt"] = request.content
    else:
        body["messages"] = [_message(message, images) for message in request.content]
    body |= engine.body(request)
    for name, value in request.extra.items():
        ours = body.get(name)
        body[name] = ours | value if isinstance(ours, dict) and isinstance(value, dict) else value
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    try:
        data = orjson.dumps(body)
    except orjson.JSONEncodeError as error:
        raise ReplyError("unsendable", f"the request cannot be sent as JSON: {error}") from None
    return ImageBody(data.split(_IMAGE_PLACE), images) if images else data


def texts(request: Request) -> Iterator[str]:
    """All the text in a request's prompt."""
    content = request.content
    for parts in [content] if isinstance(content, str) else (m.content for m in content):
        yield from [parts] if isinstance(parts, str) else (p for p in parts if isinstance(p, str))


def _message(message: Message, images: list[bytes]) -> Json:
    if isinstance(message.content, str):
        return {"role": message.role, "content": message.content}
    return {"role": message.role, "content": [_part(part, images) for part in message.content]}


def _part(part: str | Image, images: list[bytes]) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    images.append(part.data)
    opening = orjson.dumps(f"data:{part.media_type};base64,")[:-1]
    return {
        "type": "image_url",
        "image_url": {"url": orjson.Fragment(opening + _IMAGE_PLACE + b'"')},
    }


class ImageBody(Payload):
    """A body that encodes its images while it is sent, so no base64 copy is kept in memory."""

    _autoclose = True

    def __init__(self, between: list[bytes], images: list[bytes]) -> None:
        super().__init__(None, content_type="application/json")
        self._between, self._images = between, images
        self._size = sum(map(len, between)) + sum((len(image) + 2) // 3 * 4 for image in images)

    def _pieces(self) -> Iterator[bytes]:
        for text, image in zip(self._between, [*self._images, b""], strict=True):
            yield text
            view = memoryview(image)
            for start in range(0, len(view), IMAGE_PIECE):
                yield b2a_base64(view[start : start + IMAGE_PIECE], newline=False)

    async def write(self, writer: AbstractStreamWriter) -> None:
        for piece in self._pieces():
            await writer.write(piece)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._pieces()).decode(encoding, errors)
