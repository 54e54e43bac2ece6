import shutil

import onnxruntime
import pytest
import yaml
from paddleocr import PaddleOCR

from screenasr import Captioner
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.errors import ModelError
from screenasr.vision.ocr.paddle import PaddleOcrEngine, convert_language_tag
from screenasr.vision.ocr.rapidocr import RapidOcrEngine
from support import JARGON, join_text, synthesize_speech, transcribe_audio


def write_paddle_models(model_directory):
    """Copies the built-in weights into PaddleOCR's directory layout."""
    weight_paths = RapidOcrEngine().paths
    metadata = onnxruntime.InferenceSession(weight_paths["rec"]).get_modelmeta().custom_metadata_map
    normalization = {"mean": [0.5] * 3, "std": [0.5] * 3, "order": "hwc", "scale": "1./255."}
    stages = {
        "det": (
            [{"DetResizeForTest": None}, {"NormalizeImage": normalization}, {"ToCHWImage": None}],
            {"name": "DBPostProcess", "max_candidates": 1000},
        ),
        "rec": (
            [{"RecResizeImg": {"image_shape": [3, 48, 320]}}],
            {"name": "CTCLabelDecode", "character_dict": metadata["character"].splitlines()},
        ),
    }
    for stage, (preprocessing, postprocessing) in stages.items():
        (model_directory / stage).mkdir()
        shutil.copy(weight_paths[stage], model_directory / stage / "inference.onnx")
        config = {
            "Global": {"model_name": f"PP-OCRv6_small_{stage}"},
            "PreProcess": {"transform_ops": preprocessing},
            "PostProcess": postprocessing,
        }
        (model_directory / stage / "inference.yml").write_text(yaml.safe_dump(config))


def test_paddleocr_supplies_screen_terms(tmp_path):
    write_paddle_models(tmp_path)
    captioner = Captioner(ocr="paddleocr", ocr_model=tmp_path, scene=False)
    slide = draw_slide("Training", ["Tuned with Optuna"])
    words = transcribe_audio(captioner, synthesize_speech(JARGON), screen=slide)
    assert "Optuna" in join_text(word for word in words if word.source == "ocr")


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en-US", "en"),
        ("pt_BR", "pt"),
        ("DE", "de"),
        ("tl", "tl"),
        ("ja-JP", "japan"),
        ("ko", "korean"),
        ("zh-CN", "ch"),
        ("zh-TW", "chinese_cht"),
        ("sr", "rs_cyrillic"),
        ("sr-Latn", "rs_latin"),
        ("ch", "ch"),
        ("chinese_cht", "chinese_cht"),
        ("rs_latin", "rs_latin"),
    ],
)
def test_language_tag_becomes_a_name_that_paddleocr_has_models_for(language, expected):
    assert convert_language_tag(language) == expected
    # The constructor would download the models, so only its lookup is called.
    assert all(PaddleOCR._get_ocr_model_names(None, expected, None))


def test_unknown_language_raises_model_error():
    with pytest.raises(ModelError, match=r"cannot start PaddleOCR: .*lang='klingon'"):
        Captioner(ocr="paddleocr:klingon", scene=False).warm_up()


def test_model_directory_without_onnx_weights_raises_model_error(tmp_path):
    write_paddle_models(tmp_path)
    (tmp_path / "rec/inference.onnx").rename(tmp_path / "rec/inference.pdiparams")
    with pytest.raises(ModelError, match=r"has no \*rec\*/inference\.onnx"):
        PaddleOcrEngine(None, tmp_path, 1).load_models()
