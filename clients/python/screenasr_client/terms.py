"""Term lists of any length, and the screen's terms that outlive a connection."""

from collections.abc import Iterable, Iterator

from pydantic import TypeAdapter

from screenasr_client.protocol import MAX_FRAME_CAPTION_CHARACTERS, MAX_TERMS, ActiveTerms, FrameCaption, Term

_MAX_BATCH_CHARACTERS = 2**20  # Of JSON. Leaves room for multi-byte characters and the banned words.
_SCREEN_SOURCES = ("ocr", "caption")
_MAX_SCREEN_TERMS = 1500  # As many as the server keeps active.
_TERMS_ADAPTER = TypeAdapter(list[str | Term])


def get_term_text(term: str | Term) -> str:
    return term if isinstance(term, str) else term.text


def batch_terms(terms: Iterable[str | Term]) -> list[list[str | Term]]:
    """Validates `terms`, and splits them into one or more lists that each fit in a message."""
    batches: list[list[str | Term]] = [[]]
    character_count = 0
    for term in _TERMS_ADAPTER.validate_python(terms):
        length = len(term if isinstance(term, str) else term.model_dump_json())
        if len(batches[-1]) == MAX_TERMS or character_count + length > _MAX_BATCH_CHARACTERS:
            batches.append([])
            character_count = 0
        batches[-1].append(term)
        character_count += length
    return batches


class ScreenTerms:
    """The terms that the server has read from the screen. Restoring them needs no second OCR pass."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def record_terms(self, event: ActiveTerms) -> None:
        """Merges, because a new connection reports no terms until they have been restored."""
        terms = sorted(event.terms, key=lambda term: -term.weight)
        texts = [term.text for term in terms if term.source in _SCREEN_SOURCES]
        self._texts = list(dict.fromkeys([*texts, *self._texts]))[:_MAX_SCREEN_TERMS]

    def build_messages(self, time: float) -> Iterator[FrameCaption]:
        """Frame captions, which the server never drops under load. Each replaces the previous one."""
        text = ""
        for term in self._texts:
            if len(text) + len(term) >= MAX_FRAME_CAPTION_CHARACTERS:
                yield FrameCaption(text=text, time=time)
                text = ""
            text += f"{term}\n"
        if text:
            yield FrameCaption(text=text, time=time)
            yield FrameCaption(text="", time=time)  # Their weights decay from here, as after a slide change.
