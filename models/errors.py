"""The one error that users are meant to read."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(Exception):
    """Something the user gave us cannot be used. The message is one line that names it and the cause."""


def first_line(error: BaseException) -> str:
    """Compilers explain themselves in pages; the user gets the headline, and what follows if it ends in a colon."""
    return re.sub(r":\s*\n\s*", ": ", str(error)).strip().partition("\n")[0][:400] or type(error).__name__


def causes(error: "ValidationError") -> str:
    """A validation failure on one line, each cause behind its dotted key."""
    named = ((".".join(map(str, e["loc"])), e["type"], e["msg"]) for e in error.errors(include_input=False))
    return "; ".join(
        f"{key}: unknown key" if kind == "extra_forbidden" else f"{key}: {text}".removeprefix(": ")
        for key, kind, text in ((key, kind, text.removeprefix("Value error, ")) for key, kind, text in named)
    )
