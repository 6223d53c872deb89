"""How long a reply may be, once a server has said that a request does not fit its context."""

import re

LEAST_ROOM = 16
MARGIN = 8
"""SGLang keeps a few tokens of the context that it reports for itself."""

_CONTEXT = re.compile(r"(?:context length (?:is|of) |max_model_len=|at most |max_seq_len\W+)(\d+)")
_PROMPT = re.compile(
    r"(\d+) (?:input tokens|tokens from the input|in (?:the messages|your prompt))"
    r"|(?:Input length|The input|prompt length) \((\d+)"
)
_ABOUT_THE_REPLY = re.compile(r"max_(?:completion_|new_)?tokens|completion|requested")


def room_for_reply(server_text: str, asked: int, context: int | None, again: bool) -> int | None:
    """A lower token limit to try, or None if the prompt itself is too long."""
    if stated := _CONTEXT.search(server_text):
        context = int(stated[1])
    prompt = _PROMPT.search(server_text)
    if prompt and context:
        room = context - int(prompt[1] or prompt[2]) - MARGIN
    elif _ABOUT_THE_REPLY.search(server_text):
        room = context - MARGIN if context else asked
    else:
        return None
    # Some servers give only a lower bound of the prompt's length.
    if room >= asked or (again and "at least" in server_text):
        room = min(room, asked // 2)
    return room if room >= LEAST_ROOM else None
