import json
import logging
import os
import threading
from contextlib import closing
from copy import copy

import numpy as np
import pytest
import torch
from PIL import Image

from fakes import encode_tones
from pictures import draw_chessboard, draw_rainbow
from screenasr import Captioner, ScreenASRError
from screenasr.bench.synthetic.drawing import draw_editor, draw_slide
from screenasr.bench.synthetic.generator import synthesize_cases
from screenasr.bench.synthetic.photo_cases import load_photos
from screenasr.errors import ModelError
from screenasr.utils.openai_client import OpenAiClient
from screenasr.vision.scene import concepts, embeddings, packs, siglip
from screenasr.vision.scene.captioning import FrameCaptioner
from screenasr.vision.scene.change import SceneChangeDetector
from screenasr.vision.scene.loader import SceneLoader
from serving import MockServer, make_chat_reply, wait_until
from support import (
    PLAIN,
    join_text,
    make_noise,
    run_cli,
    split_words,
    synthesize_speech,
    transcribe_audio,
)

CARDIOLOGY_SLIDE = draw_slide(
    "Atrial fibrillation", ["Rate and rhythm control", "Stroke risk and the ECG", "Cardiac ablation"]
)
CARDIOLOGY_TEXT = "The scan shows Takotsubo and little else."
AMBIGUOUS = "We tune with Optima|Optuna daily."


def get_frame_terms(captioner, frame, source):
    stream = captioner.stream()
    stream.push_frame(frame, 0)
    terms = sorted(stream.active_terms, key=lambda term: -term.weight)
    return [term for term in terms if term.source == source]


def copy_with_attributes(captioner, **attributes):
    result = copy(captioner)
    vars(result).update(attributes)
    return result


def test_the_encoders_match_transformers(tdt):
    from transformers import AutoModel, AutoTokenizer

    model, our_model = AutoModel.from_pretrained(siglip.REPOSITORY), tdt.scene.load_engine().model
    images, texts = (
        [np.asarray(draw_rainbow(224)), np.asarray(draw_chessboard(224))],
        ["a rainbow", "zoë's chess set (game)"],
    )
    ids = AutoTokenizer.from_pretrained(siglip.REPOSITORY)(
        texts, padding="max_length", max_length=64
    ).input_ids
    with torch.inference_mode():
        reference_output = model(
            torch.tensor(ids), torch.tensor(np.array(images)).permute(0, 3, 1, 2) / 127.5 - 1
        )
    for actual, expected in (
        (our_model.embed_images(images), reference_output.image_embeds),
        (our_model.embed_texts(texts), reference_output.text_embeds),
    ):
        assert (embeddings.normalize_vectors(actual) * expected.numpy()).sum(1).min() > 0.98


def test_the_shipped_embeddings_match_the_model_and_the_vocabulary(tdt):
    prompts = [row.split("\t")[0] for row in concepts.CONCEPTS_PATH.read_text().splitlines()]
    groups = (prompts, concepts.NEGATIVE_PROMPTS, packs.list_descriptions(packs.load_builtin_packs()))
    assert {embeddings.get_embedding_path(tdt.scene.load_engine().model, texts) for texts in groups} == set(
        embeddings.DATA_DIRECTORY.glob("*.npz")
    )
    assert len(prompts) >= 20_000
    assert len({pack.name for pack in packs.load_builtin_packs()}) == len(packs.load_builtin_packs()) >= 200
    assert all(pack.shows and pack.cues and len(pack.terms) >= 50 for pack in packs.load_builtin_packs())


def test_a_picture_in_the_corner_of_a_slide_is_identified_and_located(tdt):
    frame = draw_slide("Example", ["Questions welcome"])
    frame.paste(draw_rainbow(280), (940, 400))
    (term,) = [term for term in get_frame_terms(tdt, frame, "scene")[:10] if term.text == "rainbow"]
    assert term.origin.box[0] > 900 and term.origin.box[1] > 360
    assert (
        term.score_image_match("rainbow")
        > term.score_image_match("rain bowl")
        > term.score_image_match("tractor")
    )


@pytest.mark.parametrize(
    "frame", [draw_slide("Zebras", ["Lions and tigers"]), draw_editor("main.py", ["import pandas"] * 9)]
)
def test_a_text_only_frame_yields_no_scene_terms(tdt, frame):
    assert get_frame_terms(tdt, frame, "scene") == []


def test_a_picture_implies_its_domain(tdt):
    assert "zugzwang" in [term.text for term in get_frame_terms(tdt, draw_chessboard(), "domain")]


def test_a_slide_adds_domain_terms_unless_scene_analysis_is_disabled(tdt):
    assert ("Takotsubo", "domain") in [
        (word.text, word.source)
        for word in transcribe_audio(tdt, synthesize_speech(CARDIOLOGY_TEXT), screen=CARDIOLOGY_SLIDE)
    ]
    assert "Takotsubo" not in join_text(
        transcribe_audio(
            copy_with_attributes(tdt, scene=None), synthesize_speech(CARDIOLOGY_TEXT), screen=CARDIOLOGY_SLIDE
        )
    )


@pytest.mark.parametrize("frame", [CARDIOLOGY_SLIDE, draw_rainbow(), draw_chessboard()])
def test_inferred_terms_do_not_alter_plain_speech_or_noise(tdt, frame):
    assert join_text(transcribe_audio(tdt, synthesize_speech(PLAIN), screen=frame)) == join_text(
        transcribe_audio(tdt, synthesize_speech(PLAIN))
    )
    assert transcribe_audio(tdt, make_noise(5), screen=frame) == []


@pytest.mark.parametrize(
    "frame",
    [
        Image.new("RGB", (1, 1)),
        Image.new("L", (4000, 2)),
        Image.new("RGBA", (300, 200)),
        draw_rainbow().convert("L"),
        draw_rainbow().convert("P"),
        draw_rainbow().resize((7, 7)),
        draw_rainbow().resize((6000, 5000)),
    ],
)
def test_unusual_image_sizes_and_modes_are_accepted(tdt, frame):
    assert split_words(
        join_text(transcribe_audio(tdt, synthesize_speech(PLAIN), screen=frame))
    ) == split_words(PLAIN)


def test_motion_backs_off_and_a_static_frame_is_reported_immediately():
    detector, rng = SceneChangeDetector(), np.random.default_rng(0)
    frames = [rng.integers(0, 256, (27, 48), np.uint8) for _ in range(60)]
    assert 5 < sum(detector.detect_change(frame, second) for second, frame in enumerate(frames)) < 12
    assert [detector.detect_change(frames[-1], second) for second in (60, 61)] == [True, False]


def test_a_missing_scene_model_logs_one_warning_and_ocr_still_works(fake_captioner, caplog):
    def raise_model_error():
        raise ModelError("no such model")

    captioner = copy_with_attributes(fake_captioner, scene=SceneLoader(raise_model_error))
    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            words = transcribe_audio(captioner, encode_tones(AMBIGUOUS), screen=draw_slide("Optuna", []))
            assert join_text(words) == "We tune with Optuna daily."
    assert len(caplog.records) == 1


def test_frame_captions_come_from_the_users_model_and_do_not_block_audio(fake_captioner):
    may_reply = threading.Event()
    reply = make_chat_reply("A dashboard of Optuna trials.")
    with closing(MockServer(lambda *_: may_reply.wait(30) and reply)) as server:
        frame_captioner = FrameCaptioner(OpenAiClient(server.url, "vision"))
        captioner = copy_with_attributes(fake_captioner, _frame_captioner=frame_captioner)
        stream = captioner.stream()
        stream.push_frame(draw_rainbow(), 0)
        captions = stream.push_audio(encode_tones(PLAIN)) + stream.flush()
        assert " ".join(caption.text for caption in captions if caption.final) == PLAIN
        assert not any(term.source == "caption" for term in stream.active_terms)
        may_reply.set()
        wait_until(lambda: any(term.source == "caption" for term in stream.active_terms))
        words = transcribe_audio(captioner, encode_tones(AMBIGUOUS), screen=draw_rainbow())
        assert ("Optuna", "caption") in [(word.text, word.source) for word in words]
    image_url = server.requests[0][2]["messages"][0]["content"][1]["image_url"]["url"]
    assert image_url.startswith("data:image/jpeg")


def test_a_failing_caption_model_backs_off_and_loses_no_words(fake_captioner):
    with closing(MockServer(lambda *_: 400)) as server:
        frame_captioner = FrameCaptioner(OpenAiClient(server.url, "vision"))
        captioner = copy_with_attributes(fake_captioner, _frame_captioner=frame_captioner)
        for _ in range(2):
            assert join_text(transcribe_audio(captioner, encode_tones(PLAIN), screen=draw_rainbow())) == PLAIN
    assert len(server.requests) == 1
    with pytest.raises(ScreenASRError, match="both"):
        Captioner(caption_url=server.url)


@pytest.mark.models
def test_an_added_pack_appears_in_explain(tmp_path):
    options = {"env": os.environ | {"SCREENASR_PACKS": str(tmp_path / "packs")}}
    (tmp_path / "rebreathers.csv").write_text("\ufeffTerm;Weight\r\nSofnolime;2\r\n#tag|x;\r\n")
    draw_slide("Rebreathers", ["Loop and scrubber"]).save(tmp_path / "frame.png")
    assert (
        run_cli("packs", "add", tmp_path / "rebreathers.csv", "--shows", "a diver", **options).returncode == 0
    )
    assert "exists" in run_cli("packs", "add", tmp_path / "rebreathers.csv", **options).stderr
    assert "cannot name" in run_cli("packs", "remove", "../rebreathers", **options).stderr
    assert "rebreathers\t2\tyours" in run_cli("packs", "list", **options).stdout
    result = run_cli("explain", tmp_path / "frame.png", "--json", "-o", tmp_path / "out.png", **options)
    terms = {term["text"]: term["source"] for term in json.loads(result.stdout)["terms"]}
    assert (terms["Sofnolime"], terms["scrubber"]) == ("domain", "ocr")
    assert Image.open(tmp_path / "out.png").width == 1280
    assert "not a JPEG" in run_cli("explain", tmp_path / "rebreathers.csv").stderr


@pytest.mark.models
def test_synth_generates_eve_and_ise_cases_from_photos(tmp_path):
    (tmp_path / "photos/old_castle").mkdir(parents=True)
    draw_rainbow().save(tmp_path / "photos/old_castle/1.png")
    list(synthesize_cases(tmp_path / "out", 2, 0, ["EVE", "ISE"], load_photos(tmp_path / "photos")))
    rows = [json.loads(line) for line in (tmp_path / "out/cases.jsonl").read_text().splitlines()]
    assert [row["level"] for row in rows] == ["EVE", "EVE", "ISE", "ISE"]
    assert rows[0]["keyword"] == "old castle"
    assert rows[2]["keyword"] in ("portcullis", "trebuchet", "barbican")


@pytest.mark.parametrize(("newline", "space"), [("\r\n", " "), ("\r", " "), ("\n", "\xa0")])
def test_pack_comments_accept_any_newline_and_space(tmp_path, newline, space):
    text = "\ufeff# Shows: a diver; a reef\n\n# cues: dive, tank\nnitrox\n".replace(" ", space)
    (tmp_path / "diving.txt").write_text(text, newline=newline)
    pack = packs.read_pack(tmp_path / "diving.txt")
    assert (pack.shows, pack.cues) == (("a diver", "a reef"), ("dive", "tank"))
    assert [term.text for term in pack.terms] == ["nitrox"]
