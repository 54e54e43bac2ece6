"""A model's subword tokens."""

from collections import defaultdict
from collections.abc import Sequence

from screenasr.text.lexicon import normalize_key

WORD_BOUNDARY = "▁"
_SEPARATORS = (WORD_BOUNDARY, "-", ".", "/")


class Vocabulary:
    """Tokens, indexed by their normalized keys. An empty `pieces` means that the model can spell any text."""

    def __init__(self, pieces: Sequence[str], languages: Sequence[str] = ("en",)) -> None:
        self.languages = languages
        self.pieces = ["" if piece.startswith("<") and piece.endswith(">") else piece for piece in pieces]
        self.keys = [normalize_key(piece) for piece in self.pieces]
        self.starts_word = [piece.startswith(WORD_BOUNDARY) for piece in self.pieces]
        self.alphabet = frozenset("".join(self.keys))
        self.has_punctuation = "." in self.pieces
        self.separator_tokens = [token for token, piece in enumerate(self.pieces) if piece in _SEPARATORS]
        self.tokens_by_key: dict[str, list[int]] = defaultdict(list)
        for token, key in enumerate(self.keys):
            if key:
                self.tokens_by_key[key].append(token)
        self.prefixes = {key[: end + 1] for key in self.tokens_by_key for end in range(len(key))}
