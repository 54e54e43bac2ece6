"""The interface between the pipeline and a speech recognition model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from screenasr.asr.language_id import LanguageTracker
from screenasr.audio.endpointing import EndpointConfig
from screenasr.biasing.candidates import Candidate
from screenasr.biasing.hypothesis import Hypothesis
from screenasr.biasing.trie import TermTrie
from screenasr.nn.device import DeviceConfig
from screenasr.text.tokens import Vocabulary
from screenasr.utils.units import Samples


@dataclass
class PartialState:
    """Work that successive partial decodes of one utterance share."""

    cache: Any = None  # Private to the backend.


@dataclass(frozen=True)
class DecodeRequest:
    """One utterance to decode.

    Attributes:
        audio: The left context, followed by the utterance.
        context_frames: Length of the left context. Only its last two words are returned.
        tries: The biasing terms.
        partial_state: Set for a partial result, None for a final one.
        suppressed_tokens: Token ids that must not be emitted.
        language_tracker: The stream's language, for a model that takes one as input.
    """

    audio: Samples
    context_frames: int = 0
    tries: Sequence[TermTrie] = ()
    partial_state: PartialState | None = None
    suppressed_tokens: NDArray[np.intp] | None = None
    language_tracker: LanguageTracker | None = None


class SpanQuery(NamedTuple):
    """Asks which terms of `trie` could replace a span of words that starts at `first_word`.

    The search prunes at an acoustic cost of `max_cost` nats. If `cost_scale` is set instead, each branch
    of the trie has its own threshold: the largest cost limit among its terms, times `cost_scale`, minus 1.
    """

    hypothesis: Hypothesis
    first_word: int
    trie: TermTrie
    cost_scale: float = 0.0
    max_cost: float = 0.0


class AsrBackend(Protocol):
    """A loaded model. It holds no per-stream state, so any number of streams can share it."""

    vocabulary: Vocabulary
    path: Path
    device_config: DeviceConfig
    precision: str
    offline_endpointing: EndpointConfig
    live_endpointing: EndpointConfig
    can_stream: bool  # It decodes partials, and decoding a short clip again is cheap.
    uses_prompt: bool  # It applies the terms itself, so the pipeline does not rescore its output.

    def decode_batch(self, requests: Sequence[DecodeRequest]) -> list[Hypothesis]:
        """The best hypothesis for each request."""

    def score_candidates(self, queries: Sequence[SpanQuery]) -> list[list[Candidate]]:
        """For each query, the replacements within its pruning threshold, with their acoustic costs."""
