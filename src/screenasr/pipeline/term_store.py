"""A stream's terms from every source, and their tries."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from screenasr.asr.language_id import LanguageTracker
from screenasr.biasing.pruning import INFERRED_PRUNING, TEXT_PRUNING, PruningConfig
from screenasr.biasing.trie import TermTrie
from screenasr.errors import TermsError
from screenasr.terms.extraction import extract_terms
from screenasr.terms.history import HistoryConfig, TermHistory
from screenasr.terms.term import CAPTION, MAX_TERMS, Rejection, Term
from screenasr.terms.variants import generate_variants, is_encodable, validate_terms
from screenasr.text.lexicon import Lexicon, get_lexicon, normalize_key
from screenasr.text.text_line import TextLine, split_sentences
from screenasr.text.tokens import Vocabulary
from screenasr.utils.preemption import run_checkpoint
from screenasr.utils.units import Seconds

_CAPTION_WEIGHT = 0.5  # A frame caption also describes much that the speaker will not mention.
_INFERRED_HISTORY = HistoryConfig(max_active_terms=700, max_observations=4000, retention_seconds=120.0)
# Terms that are added to a long list get a trie of their own, until they are this share of the list.
_MIN_INCREMENTAL_TERM_COUNT, _MAX_ADDED_SHARE = 1000, 0.05


class _UserTerms(NamedTuple):
    """Replaced as a whole, since the audio thread reads it."""

    terms: dict[str, Term]
    tries: tuple[TermTrie, ...] = ()  # That of the list as last rebuilt, then that of `added`.
    added: tuple[Term, ...] = ()


class TermStore:
    """User terms have their own trie, so that a long glossary is not rebuilt for every slide.

    Inferred terms have their own as well, because their search is pruned differently.
    The `observe_*` methods return whether the terms changed.
    """

    def __init__(self, vocabulary: Vocabulary, language: LanguageTracker) -> None:
        self._vocabulary, self._language = vocabulary, language
        self._user = _UserTerms({})
        self._banned_keys: frozenset[str] = frozenset()
        self._screen, self._captions = TermHistory(), TermHistory()
        self._inferred = TermHistory(_INFERRED_HISTORY)
        self._visual_tries: list[TermTrie | None] = []
        self._visual_tries_key: object = None

    @property
    def _lexicon(self) -> Lexicon:
        return get_lexicon(self._language.language)

    def update_user_terms(self, terms: Iterable[Term | str], replace_all: bool) -> list[Rejection]:
        accepted, rejected = validate_terms(terms, self._vocabulary.alphabet)
        user_terms = ({} if replace_all else self._user.terms) | {term.text: term for term in accepted}
        if len(user_terms) > MAX_TERMS:
            raise TermsError(f"more than {MAX_TERMS:,} terms")
        extended = None if replace_all else self._extend_user_terms(user_terms, accepted)
        self._user = extended or self._rebuild_user_terms(user_terms)
        return rejected

    def set_banned_words(self, words: Iterable[str]) -> None:
        self._banned_keys = frozenset(map(normalize_key, words))

    def extract_terms(
        self, lines: Sequence[TextLine], time: Seconds | None = None, frame_width: int | None = None
    ) -> list[Term]:
        return extract_terms(lines, self._lexicon, self._vocabulary.alphabet, time, frame_width)

    def observe_screen_terms(self, terms: Sequence[Term], time: Seconds) -> bool:
        return self._observe_terms(self._screen, terms, time)

    def observe_inferred_terms(self, terms: Sequence[Term], time: Seconds) -> bool:
        alphabet = self._vocabulary.alphabet
        encodable = [term for term in terms if term.spoken or is_encodable(term.text, alphabet)]
        return self._observe_terms(self._inferred, encodable, time)

    def observe_frame_caption(self, caption: str, time: Seconds) -> bool:
        terms = self.extract_terms(split_sentences(caption))
        terms = [replace(term, weight=term.weight * _CAPTION_WEIGHT, source=CAPTION) for term in terms]
        return self._observe_terms(self._captions, terms, time)

    def get_terms(self, start: Seconds, end: Seconds) -> list[Term]:
        visual_terms = self._get_text_terms(start, end) + self._get_inferred_terms(start, end)
        return [*self._user.terms.values(), *visual_terms]

    def get_tries(self, start: Seconds, end: Seconds, final: bool) -> list[TermTrie]:
        language = self._language.language
        versions = [history.version for history in (self._screen, self._captions, self._inferred)]
        # The partials of one utterance share their tries until the screen changes.
        key = (versions, self._banned_keys, language, start, end if final else None)
        if key != self._visual_tries_key:
            self._visual_tries_key = key
            text_terms = self._get_text_terms(start, end)
            self._visual_tries = [self._build_trie(text_terms, TEXT_PRUNING)]
            if final:  # Inferred terms would flicker in partials, and cost time at every step.
                self._visual_tries.append(
                    self._build_trie(self._get_inferred_terms(start, end), INFERRED_PRUNING, text_terms)
                )
        if self._user.tries and self._user.tries[0].lexicon.language != language:
            self._user = self._rebuild_user_terms(self._user.terms)
        return [trie for trie in (*self._user.tries, *self._visual_tries) if trie]

    def _rebuild_user_terms(self, terms: dict[str, Term]) -> _UserTerms:
        self._cache_variants(terms.values())
        trie = self._build_trie(list(terms.values()), TEXT_PRUNING)
        return _UserTerms(terms, (trie,) if trie else ())

    def _extend_user_terms(self, terms: dict[str, Term], new_terms: Sequence[Term]) -> _UserTerms | None:
        """Returns None if the trie of the whole list must be rebuilt."""
        previous = self._user
        if len(previous.terms) < _MIN_INCREMENTAL_TERM_COUNT or not previous.tries:
            return None
        changed = {term.text: term for term in new_terms if previous.terms.get(term.text) != term}
        if not changed:
            return previous
        added, base = (*previous.added, *changed.values()), previous.tries[0]
        weight = sum(term.weight for term in terms.values())
        if (
            not changed.keys().isdisjoint(previous.terms)
            or len(added) > _MAX_ADDED_SHARE * len(terms)
            or sum(term.weight for term in added) > _MAX_ADDED_SHARE * weight
        ):
            return None
        self._cache_variants(changed.values())
        trie = TermTrie(added, self._vocabulary, base.lexicon, TEXT_PRUNING, weight)
        # Only a single trie can choose between two terms with the same key.
        return (
            _UserTerms(terms, (base, trie), added) if base.entries.keys().isdisjoint(trie.entries) else None
        )

    def _cache_variants(self, terms: Iterable[Term]) -> None:
        """Most of a trie's cost, so it is paid where it can be preempted, and off the audio thread."""
        for term in terms:
            run_checkpoint()
            generate_variants(term.text, term.spoken, self._lexicon)

    def _observe_terms(self, history: TermHistory, terms: Sequence[Term], time: Seconds) -> bool:
        self._cache_variants(terms)
        return history.observe_terms(terms, time)

    def _get_text_terms(self, start: Seconds, end: Seconds) -> list[Term]:
        return self._drop_banned(self._screen.get_terms(start, end) + self._captions.get_terms(start, end))

    def _get_inferred_terms(self, start: Seconds, end: Seconds) -> list[Term]:
        """Empty for other languages than English, which is the language of the concepts and packs."""
        return (
            self._drop_banned(self._inferred.get_terms(start, end)) if self._language.language == "en" else []
        )

    def _drop_banned(self, terms: list[Term]) -> list[Term]:
        if not (banned := self._banned_keys):
            return terms
        return [
            term for term in terms if banned.isdisjoint(map(normalize_key, (term.text, *term.text.split())))
        ]

    def _build_trie(
        self, terms: Sequence[Term], pruning: PruningConfig, competing_terms: Sequence[Term] = ()
    ) -> TermTrie | None:
        total_weight = sum(term.weight for term in (*terms, *competing_terms))
        return TermTrie(terms, self._vocabulary, self._lexicon, pruning, total_weight) if terms else None
