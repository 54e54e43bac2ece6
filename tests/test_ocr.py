import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from screenasr import ScreenASRError
from screenasr.bench.synthetic.drawing import draw_editor, draw_slide
from screenasr.media.images import load_frame_image
from screenasr.media.recording import Recording
from screenasr.terms.extraction import extract_terms
from screenasr.text.lexicon import get_lexicon
from screenasr.vision.ocr.incremental import IncrementalOcr
from screenasr.vision.ocr.rapidocr import RapidOcrEngine
from support import make_silence, split_words, write_media

NAMES = [
    "marigold",
    "tungsten",
    "harpsichord",
    "quarantine",
    "labyrinth",
    "porcupine",
    "vestibule",
    "chrysalis",
]
CODE = [f"{name} = load_{other}(path, retries)" for name in NAMES for other in NAMES[:3]]
SLIDE = draw_slide("Routing", ["Traefik at the edge", "Istio between services"])


class CountingEngine(RapidOcrEngine):
    detection_count = recognition_count = 0

    def detect_lines(self, grey):
        self.detection_count += 1
        return super().detect_lines(grey)

    def recognize_line(self, line):
        self.recognition_count += 1
        return super().recognize_line(line)


def load_grey_pixels(image):
    return load_frame_image(image).grey


@pytest.fixture
def engine():
    return CountingEngine()


def join_line_text(lines):
    return " ".join(line.text for line in lines).replace("• ", "")


def extract_term_texts(lines):
    return {term.text for term in extract_terms(lines, get_lexicon("en"))}


@pytest.mark.models
@pytest.mark.parametrize(
    ("theme", "size"), [("light", (1920, 1080)), ("dim", (1920, 1080)), ("dark", (3840, 2160))]
)
def test_small_code_is_read_after_h264(engine, tmp_path, theme, size):
    image = draw_editor("main.py", CODE, theme, size, text_size=12)
    path = write_media(tmp_path / "code.mp4", [[(0, make_silence(1))]], [(0, image)])
    lines = IncrementalOcr(engine).read_frame(next(Recording(path).iter_frames()).image.grey, 0)
    assert set(NAMES) <= extract_term_texts(lines)


def test_a_pointer_is_not_a_change(engine):
    ocr = IncrementalOcr(engine)
    ocr.read_frame(load_grey_pixels(SLIDE), 0)
    for second in range(1, 10):
        ImageDraw.Draw(frame := SLIDE.copy()).regular_polygon(
            (110 * second, 65 * second, 12), 3, fill="black"
        )
        assert ocr.read_frame(load_grey_pixels(frame), second) is None
    assert engine.detection_count == 1


def test_a_clock_and_a_webcam_back_off_but_a_new_line_is_recognized(engine):
    ocr, rng = IncrementalOcr(engine), np.random.default_rng(0)
    for second in range(61):
        frame = (
            SLIDE if second < 60 else draw_slide("Routing", ["Traefik at the edge", "Envoy as a sidecar"])
        ).copy()
        frame.paste(Image.fromarray(rng.integers(0, 255, (9, 12), np.uint8)).resize((240, 180)), (1020, 520))
        ImageDraw.Draw(frame).text((1150, 10), f"10:42:{second:02}", "black", ImageFont.load_default(20))
        lines = ocr.read_frame(load_grey_pixels(frame), second)
    assert 1 < engine.detection_count < 18
    assert "Envoy" in join_line_text(lines)
    assert "Istio" not in join_line_text(lines)


def test_only_the_changed_line_is_read(engine):
    ocr = IncrementalOcr(engine)
    ocr.read_frame(load_grey_pixels(SLIDE), 0)
    engine.recognition_count = 0
    lines = ocr.read_frame(
        load_grey_pixels(draw_slide("Routing", ["Traefik at the edge", "Istio between services", "Jaeger"])),
        1,
    )
    assert join_line_text(lines) == "Routing Traefik at the edge Istio between services Jaeger"
    assert engine.recognition_count == 1


def test_scrolled_lines_are_not_read_again(engine):
    ocr = IncrementalOcr(engine)
    ocr.read_frame(load_grey_pixels(draw_editor("main.py", CODE[:18], numbered=False)), 0)
    engine.recognition_count = 0
    lines = ocr.read_frame(load_grey_pixels(draw_editor("main.py", CODE[3:21], numbered=False)), 1)
    assert [line.text.split()[0] for line in lines[1:]] == [line.split()[0] for line in CODE[3:21]]
    assert 3 <= engine.recognition_count <= 5


@pytest.mark.parametrize("size", [(1, 1), (5000, 9), (9, 5000), (333, 77)])
def test_noise_frames_of_extreme_sizes_yield_no_terms(engine, size):
    noise = np.random.default_rng(0).integers(0, 255, size, np.uint8)
    ocr = IncrementalOcr(engine)
    assert not extract_term_texts(ocr.read_frame(noise, 0) or [])
    assert "Traefik" in join_line_text(ocr.read_frame(load_grey_pixels(SLIDE), 1))


def test_invalid_images_raise_specific_errors():
    Image.new("1", (9000, 9000)).save(oversized := io.BytesIO(), "PNG")
    SLIDE.save(complete := io.BytesIO(), "PNG")
    for data, message in (
        (b"GIF89a", "not a JPEG"),
        (oversized.getvalue(), "limit"),
        (complete.getvalue()[:900], "cannot read"),
    ):
        with pytest.raises(ScreenASRError, match=message):
            load_grey_pixels(data)


def test_a_secret_beside_its_label_is_redacted(engine):
    frame = draw_slide("Settings", ["API key"])
    ImageDraw.Draw(frame).text((700, 190), "marigold", "black", ImageFont.load_default(32))
    lines = IncrementalOcr(engine).read_frame(load_grey_pixels(frame), 0)
    assert "marigold" in join_line_text(lines)
    assert "marigold" not in repr(extract_term_texts(lines))


@pytest.mark.models
@pytest.mark.parametrize("offset", [-7, 61, 200])
def test_a_scroll_is_tracked_and_detection_runs_only_on_the_exposed_rows(engine, monkeypatch, offset):
    page = load_grey_pixels(draw_editor("main.py", CODE * 3, size=(1280, 1400), numbered=False))
    before, after = (np.concatenate([page[:45], page[top : top + 675]]) for top in (200, 200 + offset))
    ocr, detected_heights, detect_lines = IncrementalOcr(engine), [], engine.detect_lines
    ocr.read_frame(before, 0)
    monkeypatch.setattr(
        engine, "detect_lines", lambda grey: detected_heights.append(len(grey)) or detect_lines(grey)
    )
    tracked_lines = ocr.read_frame(after, 1)
    assert 0 < sum(detected_heights) < abs(offset) + 250
    interior_lines = [
        [line for line in lines if 70 < line.box.top < 680]
        for lines in (tracked_lines, IncrementalOcr(engine).read_frame(after, 0))
    ]
    assert split_words(join_line_text(interior_lines[0])) == split_words(join_line_text(interior_lines[1]))
    assert (
        max(abs(actual.box.top - expected.box.top) for actual, expected in zip(*interior_lines, strict=True))
        <= 4
    )
