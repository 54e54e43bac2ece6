"""Parity with `transformers`, and between precisions and batch layouts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from screenasr import Captioner
from screenasr.asr.backend import DecodeRequest
from screenasr.asr.fastconformer.batching import EncoderCache
from screenasr.asr.fastconformer.checkpoint import MODEL_ALIASES
from screenasr.asr.fastconformer.encoder import EncoderInput
from screenasr.asr.fastconformer.model import FastConformerBackend
from screenasr.biasing.scorer import CandidateScorer, load_weights
from screenasr.nn.linear import FloatLinear
from screenasr.pipeline.rescoring import recognize_batch
from support import JARGON, PLAIN, RATE, STORY, join_text, split_words, synthesize_speech, transcribe_audio

pytestmark = pytest.mark.models


def compute_relative_error(actual, expected):
    """`transformers` may append a padding frame to `expected`."""
    assert len(expected) - len(actual) in (0, 1)
    return float((actual.float() - expected[: len(actual)]).norm() / expected.norm())


def record_calls(monkeypatch, owner, method_name, summarize):
    """Returns a list that receives `summarize(result)` for each call of the method."""
    method, summaries = getattr(owner, method_name), []

    def call_and_record(*arguments):
        summaries.append(summarize(result := method(*arguments)))
        return result

    monkeypatch.setattr(owner, method_name, call_and_record)
    return summaries


@pytest.mark.filterwarnings("ignore:Using the model-agnostic")
@pytest.mark.parametrize(("name", "class_name"), [("tdt", "ParakeetForTDT"), ("ctc", "ParakeetForCTC")])
@torch.inference_mode()
def test_features_encoder_and_text_match_transformers(name, class_name, request):
    import transformers  # Slow to import, and collection does not need it.

    audio = synthesize_speech(STORY)
    processor = transformers.AutoProcessor.from_pretrained(MODEL_ALIASES[name])
    reference_model = getattr(transformers, class_name).from_pretrained(
        MODEL_ALIASES[name], dtype=torch.float32
    )
    inputs = processor(audio, sampling_rate=RATE, return_tensors="pt")
    expected_frames = reference_model.encoder(**inputs).last_hidden_state[0]
    generated = reference_model.generate(**inputs)
    text = processor.batch_decode(getattr(generated, "sequences", generated), skip_special_tokens=True)[0]
    del reference_model

    fp32_backend = FastConformerBackend(name, "cpu", "fp32")
    features = fp32_backend.feature_extractor(audio)
    assert compute_relative_error(features, inputs["input_features"][0]) < 1e-4
    assert compute_relative_error(fp32_backend.encoder([EncoderInput(features)])[0], expected_frames) < 1e-3
    assert (
        join_text(recognize_batch(fp32_backend, CandidateScorer(load_weights()), [DecodeRequest(audio)])[0])
        == text.strip()
    )

    captioner = request.getfixturevalue(name)
    frames = captioner.backend.encoder([EncoderInput(features)])[0]
    assert compute_relative_error(frames, expected_frames) < 0.2
    assert split_words(join_text(transcribe_audio(captioner, audio))) == split_words(text)


@torch.inference_mode()
def test_cached_encoding_matches_a_single_pass(tdt):
    """With the same audio in both passes, the cache holds exactly what would be recomputed."""
    features, encoder = tdt.backend.feature_extractor(synthesize_speech(PLAIN)), tdt.backend.encoder
    cache = EncoderCache()
    all_frames = encoder([EncoderInput(features, cache, frames_to_cache=17)])[0]
    uncached_frames = encoder([EncoderInput(features, cache)])[0]
    assert len(uncached_frames) == len(all_frames) - 17
    assert compute_relative_error(uncached_frames, all_frames[17:]) < 0.08


@torch.inference_mode()
def test_batch_items_are_independent(tdt):
    extract_features, encoder = tdt.backend.feature_extractor, tdt.backend.encoder
    short, long = (EncoderInput(extract_features(synthesize_speech(text))) for text in (PLAIN, STORY))
    assert compute_relative_error(encoder([long, short])[1], encoder([short])[0]) < 1e-5


def test_int8_is_accurate_without_vnni(tmp_path):
    program = (
        "from support import *; from screenasr import Captioner;"
        "captioner = Captioner(device='cpu'); print(captioner.backend.precision);"
        "print(join_text(transcribe_audio(captioner, synthesize_speech(STORY))))"
    )
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2", "SCREENASR_CACHE": str(tmp_path)}
    try:
        precision, text = subprocess.check_output(
            [sys.executable, "-c", program], env=environment, cwd=Path(__file__).parent, text=True
        ).splitlines()
    finally:
        # pytest retains the directories of old runs, and each file is 0.7 GB.
        for path in tmp_path.glob("*.safetensors"):
            path.unlink()
    if precision != "int8":
        pytest.skip("int8 is not available on this machine")
    assert split_words(text) == split_words(STORY)


def test_arm_uses_fp32(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    captioner = Captioner(device="cpu")
    assert captioner.backend.precision == "fp32"
    words = transcribe_audio(captioner, synthesize_speech(PLAIN), block=0.5)
    assert split_words(join_text(words)) == split_words(PLAIN)


def test_bf16_with_the_cuda_batch_layout_applies_a_term(monkeypatch):
    captioner, audio = Captioner(device="cpu", precision="bf16"), synthesize_speech(JARGON)
    backend = captioner.backend
    backend.encoder.uses_padding = True
    dtypes = record_calls(monkeypatch, FloatLinear, "__call__", lambda output: output.dtype)
    beam_results = record_calls(monkeypatch, backend, "score_candidates", lambda results: results)

    unbiased = split_words(join_text(transcribe_audio(captioner, audio)))
    assert "Optuna" not in unbiased
    assert unbiased[:5] + unbiased[-2:] == [word for word in split_words(JARGON) if word != "Optuna"]

    words = transcribe_audio(captioner, audio, terms=["Optuna"])
    assert join_text(words) == JARGON
    assert [(word.text, word.source) for word in words if word.source] == [("Optuna", "terms")]
    # A phonetic match could supply the term without the decoder having scored it.
    candidates = [candidate for results in beam_results for result in results for candidate in result]
    assert "Optuna" in {candidate.entry.term.text for candidate in candidates}
    assert set(dtypes) == {torch.bfloat16}


@torch.inference_mode()
def test_padded_and_packed_batches_match():
    backend = FastConformerBackend("tdt", "cuda" if torch.cuda.is_available() else "cpu", "fp32")
    short, long = (backend.feature_extractor(synthesize_speech(text)) for text in (PLAIN, STORY))
    results = []
    for uses_padding in (False, True):
        backend.encoder.uses_padding = uses_padding
        short_cache, long_cache = EncoderCache(), EncoderCache()
        batches = [
            [
                EncoderInput(short[:200], short_cache, frames_to_cache=9),
                EncoderInput(long[:400]),
                EncoderInput(long[:100], long_cache, frames_to_cache=2),
            ],
            [
                EncoderInput(long[:300], long_cache, frames_to_cache=20),
                EncoderInput(short[:40]),
                EncoderInput(short, short_cache),
            ],
            [EncoderInput(long[:500], long_cache)],
        ]
        results.append([frames for batch in batches for frames in backend.encoder(batch)])
    assert max(compute_relative_error(*pair) for pair in zip(*results, strict=True)) < 1e-3
