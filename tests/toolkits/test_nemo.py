"""Parity with `nemo_toolkit`: tiny random weights for each decoder type, and Parakeet's weights for TDT."""

import io
import tarfile

import pytest
import torch

from nemo_models import create_parakeet_tdt, make_model
from screenasr import Captioner
from screenasr.asr.backend import DecodeRequest
from screenasr.asr.fastconformer.encoder import EncoderInput
from screenasr.asr.fastconformer.model import FastConformerBackend
from screenasr.errors import ModelError
from support import JARGON, PLAIN, join_text, synthesize_speech, transcribe_audio


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCREENASR_CACHE", str(tmp_path))


@pytest.mark.parametrize("decoder_type", ["ctc", "rnnt", "tdt", "hybrid"])
@torch.no_grad()
def test_outputs_match_the_toolkit(decoder_type, tmp_path):
    torch.manual_seed(0)
    model, audio = make_model(decoder_type, tmp_path), synthesize_speech(PLAIN)
    for name, tensor in model.state_dict().items():
        if "pos_bias" in name or "running_mean" in name:  # Their initial zeros would hide an error.
            tensor.normal_(0, 0.3)
    model.save_to(str(tmp_path / "model.nemo"))
    features, length = model.preprocessor(
        input_signal=torch.tensor(audio)[None], length=torch.tensor([len(audio)])
    )
    expected_frames = model.encoder(audio_signal=features, length=length)[0][0].T
    # This call comes last, because it leaves the encoder in training mode.
    expected_text = model.transcribe([audio], verbose=False)[0].text

    backend = FastConformerBackend(str(tmp_path / "model.nemo"), "cpu", "fp32")
    frames = backend.encoder([EncoderInput(backend.feature_extractor(audio))])[0]
    assert (frames - expected_frames[: len(frames)]).norm() / expected_frames.norm() < 1e-3
    tokens = [
        step.token for step in backend.decode_batch([DecodeRequest(audio)])[0].alignment.steps if step.emits
    ]
    assert len(tokens) > 5
    assert model.tokenizer.ids_to_text(tokens) == expected_text
    int8_backend = FastConformerBackend(str(tmp_path / "model.nemo"), "cpu", "int8")
    assert int8_backend.decode_batch([DecodeRequest(audio)])[0].words


def test_parakeet_weights_match_the_toolkit_and_accept_terms(tmp_path):
    model = create_parakeet_tdt(tmp_path)
    model.save_to(str(tmp_path / "tdt.nemo"))
    expected_text = model.transcribe([synthesize_speech(PLAIN)], verbose=False)[0].text
    del model
    captioner = Captioner(tmp_path / "tdt.nemo")
    assert join_text(transcribe_audio(captioner, synthesize_speech(PLAIN))) == expected_text
    assert "Optuna" in join_text(transcribe_audio(captioner, synthesize_speech(JARGON), ["Optuna"]))


@pytest.mark.parametrize(
    ("setting", "value"),
    [("subsampling", "striding"), ("conv_norm_type", "layer_norm"), ("att_context_size", [70, 13])],
)
def test_unsupported_architecture_error_names_the_setting(setting, value, tmp_path):
    make_model("ctc", tmp_path, **{setting: value}).save_to(str(tmp_path / "model.nemo"))
    with pytest.raises(ModelError, match=f"EncDecCTCModelBPE has encoder.{setting} = "):
        Captioner(tmp_path / "model.nemo")


def test_pickled_code_is_not_executed(tmp_path):
    class MarkerFileWriter:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    make_model("ctc", tmp_path).save_to(str(tmp_path / "valid.nemo"))
    torch.save({"weight": MarkerFileWriter()}, weights := io.BytesIO())
    with (
        tarfile.open(tmp_path / "valid.nemo") as source,
        tarfile.open(tmp_path / "pickled.nemo", "w") as target,
    ):
        for member in filter(tarfile.TarInfo.isfile, source):
            data = weights.getvalue() if member.name.endswith(".ckpt") else source.extractfile(member).read()
            member.size = len(data)
            target.addfile(member, io.BytesIO(data))
    with pytest.raises(ModelError, match="pickled code"):
        Captioner(tmp_path / "pickled.nemo")
    assert not (tmp_path / "marker").exists()
