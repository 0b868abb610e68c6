"""Model text, from a string or a file, as people save and paste it."""

import os
import re
import unicodedata

from odecomp.errors import ModelError
from odecomp.language.limits import MAX_CHARACTERS

_LINE_END = re.compile("\r\n|[\r\x0b\x0c\x85\u2028\u2029]")
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_TYPOGRAPHY = {
    "-": "\u2212\u2010\u2011\u2012\u2013\u2014",
    "*": "×·⋅∙•∗",
    "/": "÷∕⁄",
    "'": "′’‘´ʹ",
    '"': "“”„",
    "~": "∼˜",
    "^": "ˆ",
    "≤": "⩽",
    "≥": "⩾",
    " ": "\xa0\u1680\u202f\u205f\u2060\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200C))),
}
# Equation editors copy italic letters as characters of their own.
_ITALICS = [0x210E, *range(0x1D434, 0x1D468), *range(0x1D6E2, 0x1D715)]
_PLAIN = {ord(fancy): plain for plain, group in _TYPOGRAPHY.items() for fancy in group} | {
    code: unicodedata.normalize("NFKC", chr(code)) for code in _ITALICS
}


def model_text(source: object) -> str:
    """The text that `source` is or names, with plain line ends and no byte-order mark."""
    if isinstance(source, os.PathLike):
        text = _read(os.fspath(source))
    elif isinstance(source, str):
        is_file = source.lower().endswith(".ode") and "\n" not in source
        text = _read(source) if is_file else source
    else:
        raise ModelError(f"a model is text, a path or a Model, not {type(source).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise ModelError(f"the model is longer than the limit of {MAX_CHARACTERS:,} characters")
    if _NOT_TEXT.search(text):
        raise ModelError("the model is not plain text", None, "Save it as UTF-8 text.")
    return _LINE_END.sub("\n", text.removeprefix("\ufeff"))


def plain_typography(text: str) -> str:
    """`text` as typed on a keyboard. Each character keeps its position."""
    return text.translate(_PLAIN)


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        message = f"the model file {path!r} is not UTF-8 text"
        raise ModelError(message, None, "Save it as plain text, with the encoding UTF-8.") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelError(f"cannot read the model file {path!r}: {reason}") from None
    if not text.strip():
        raise ModelError(f"the model file {path!r} is empty")
    return text
