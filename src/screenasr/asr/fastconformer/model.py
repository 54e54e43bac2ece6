"""The FastConformer backend: features, encoder, greedy search and span scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from screenasr.asr.backend import DecodeRequest, PartialState, SpanQuery
from screenasr.asr.fastconformer.batching import EncoderCache
from screenasr.asr.fastconformer.beam_search import run_beam_search
from screenasr.asr.fastconformer.checkpoint import load_checkpoint
from screenasr.asr.fastconformer.decoders import CtcDecoder, Decoder, TdtDecoder
from screenasr.asr.fastconformer.encoder import SUBSAMPLING, Encoder, EncoderInput
from screenasr.asr.fastconformer.greedy_search import (
    GreedyPath,
    Step,
    build_hypothesis,
    group_words,
    run_greedy_search,
)
from screenasr.asr.fastconformer.log_mel import LogMelExtractor
from screenasr.asr.language_id import infer_languages
from screenasr.audio.endpointing import LIVE_ENDPOINTING, OFFLINE_ENDPOINTING
from screenasr.audio.gain import normalize_gain
from screenasr.biasing.candidates import Candidate
from screenasr.biasing.hypothesis import Hypothesis
from screenasr.nn.device import resolve_device_config
from screenasr.text.tokens import Vocabulary
from screenasr.utils.units import FloatArray

_UNCACHED_FRAMES = 24  # A partial's last 1.92 s are encoded again at each step; fewer costs accuracy.


@dataclass
class _PartialCache:
    encoder: EncoderCache = field(default_factory=EncoderCache)
    frames: FloatArray | None = None  # Decoder inputs for the cached encoder frames.
    steps: list[Step] = field(default_factory=list)  # Up to the first step on an uncached frame.


class FastConformerBackend:
    offline_endpointing = OFFLINE_ENDPOINTING
    can_stream = True
    uses_prompt = False

    def __init__(self, model: str, device: str = "auto", precision: str = "auto") -> None:
        self.device_config = resolve_device_config(device, precision)
        checkpoint = load_checkpoint(model, self.device_config)
        config, weights = checkpoint.config, checkpoint.weights
        self.precision, self.path = self.device_config.precision, checkpoint.path
        self.vocabulary = Vocabulary(checkpoint.pieces, infer_languages(checkpoint.pieces))
        self.feature_extractor = LogMelExtractor(config["encoder_config"]["num_mel_bins"])
        self.encoder = Encoder(weights, config["encoder_config"]["num_hidden_layers"])
        is_ctc = config["model_type"] == "parakeet_ctc"
        self.decoder: Decoder = (CtcDecoder if is_ctc else TdtDecoder)(weights, config)
        # With left context, CTC misrecognizes sequences of numbers.
        self.live_endpointing = (
            replace(LIVE_ENDPOINTING, context_window_seconds=0) if is_ctc else LIVE_ENDPOINTING
        )

    @torch.inference_mode()
    def decode_batch(self, requests: Sequence[DecodeRequest]) -> list[Hypothesis]:
        inputs = [self._extract_features(request) for request in requests]
        encoded = [
            frames
            for batch in _split_batches(inputs, self.encoder.max_batch_frames)
            for frames in self.encoder(batch)
        ]
        paths = [
            _start_path(request, self.decoder.project_frames(frames), self.decoder.initial_state)
            for request, frames in zip(requests, encoded, strict=True)
        ]
        run_greedy_search(paths, self.decoder)
        for request, path in zip(requests, paths, strict=True):
            if request.context_frames:
                self._trim_left_context(path, request.context_frames)
            if request.partial_state:
                _cache_path(_get_cache(request.partial_state), path)
        return [build_hypothesis(path, self.vocabulary) for path in paths]

    @torch.inference_mode()
    def score_candidates(self, queries: Sequence[SpanQuery]) -> list[list[Candidate]]:
        return run_beam_search(queries, self.decoder, self.vocabulary)

    def _extract_features(self, request: DecodeRequest) -> EncoderInput:
        features = self.feature_extractor(normalize_gain(request.audio))
        if not request.partial_state:
            return EncoderInput(features)
        cache = _get_cache(request.partial_state).encoder
        new_frame_count = len(features) // SUBSAMPLING - cache.frame_count
        return EncoderInput(features, cache, max(new_frame_count - _UNCACHED_FRAMES, 0))

    def _trim_left_context(self, path: GreedyPath, context_frames: int) -> None:
        """Keeps the context's last two words, by which stitching locates the first new word."""
        first_steps = [word.first_step for word in group_words(path.steps, self.vocabulary)]
        in_context = [index for index in first_steps if path.steps[index].frame < context_frames]
        del path.steps[: min(in_context[-2:], default=0)]


def _get_cache(state: PartialState) -> _PartialCache:
    cache: _PartialCache = state.cache or _PartialCache()
    state.cache = cache
    return cache


def _cache_path(cache: _PartialCache, path: GreedyPath) -> None:
    frame_count = cache.encoder.frame_count
    cache.frames = path.frames[:frame_count]
    cache.steps = path.steps[: 1 + sum(step.frame < frame_count for step in path.steps)]


def _split_batches(inputs: Sequence[EncoderInput], max_frames: int) -> Iterator[list[EncoderInput]]:
    batch: list[EncoderInput] = []
    batch_frames = 0
    for item in inputs:
        frame_count = len(item.features) // SUBSAMPLING - (item.cache.frame_count if item.cache else 0)
        if batch and batch_frames + frame_count > max_frames:
            yield batch
            batch, batch_frames = [], 0
        batch.append(item)
        batch_frames += frame_count
    if batch:
        yield batch


def _start_path(request: DecodeRequest, frames: FloatArray, initial_state: FloatArray) -> GreedyPath:
    cache = _get_cache(request.partial_state or PartialState())
    if cache.frames is not None:
        frames = np.concatenate([cache.frames, frames])
    if not cache.steps:
        return GreedyPath(frames, 0, initial_state, request.suppressed_tokens)
    *cached_steps, resumed = cache.steps
    return GreedyPath(frames, resumed.frame, resumed.state, request.suppressed_tokens, cached_steps)
