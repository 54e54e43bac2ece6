"""Text in scripts that put no spaces between words."""

import re
from collections.abc import Iterable

HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
KANA = "\u3040-\u30ff"
_FULL_WIDTH = f"{HAN}{KANA}\u3000-\u303f\uff00-\uff60"
_UNSPACED = f"[{_FULL_WIDTH}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"  # Adds Thai, Lao, Burmese, Khmer.
_REDUNDANT_SPACE = re.compile(rf"(?<={_UNSPACED}) (?={_UNSPACED})|(?<=[，。、？！：；]) ")
_FULL_WIDTH_CHARACTER = re.compile(f"[{_FULL_WIDTH}]")
_FULL_WIDTH_RATIO = 42 / 16  # A subtitle line allows 42 Latin characters, or 16 Chinese ones.


def join_words(words: Iterable[str]) -> str:
    text = " ".join(words)
    return text if text.isascii() else _REDUNDANT_SPACE.sub("", text)


def get_display_width(text: str) -> float:
    """The width of `text`, in Latin characters."""
    if text.isascii():
        return len(text)
    return len(text) + (_FULL_WIDTH_RATIO - 1) * len(_FULL_WIDTH_CHARACTER.findall(text))
