import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

from pictures import draw_rainbow
from screenasr import Captioner
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.errors import ModelError
from screenasr.vision.scene.custom_models import load_custom_scene_model
from screenasr.vision.scene.embeddings import normalize_vectors
from screenasr.vision.scene.siglip import REPOSITORY
from support import JARGON, join_text, synthesize_speech, transcribe_audio


def compute_min_cosine_similarity(actual, expected):
    return (normalize_vectors(actual) * normalize_vectors(expected)).sum(1).min()


def get_embedding_mtimes(cache_directory):
    return {path: path.stat().st_mtime_ns for path in cache_directory.glob("embeddings/*")}


@pytest.mark.parametrize("toolkit", ["open_clip", "transformers"])
def test_toolkit_embeddings_match_the_default_model(tdt, toolkit):
    model_name = REPOSITORY
    if toolkit == "open_clip":
        model_name = "local-dir:" + snapshot_download(
            "timm/ViT-B-16-SigLIP2", allow_patterns=["*.json", "*.safetensors"]
        )
    toolkit_model = load_custom_scene_model(model_name, torch.device("cpu"))
    default_model = tdt.scene.load_engine().model
    images, texts = [np.asarray(draw_rainbow())], ["a rainbow in the sky", "Chess set"]
    models = (toolkit_model, default_model)
    assert compute_min_cosine_similarity(*(model.embed_images(images) for model in models)) > 0.97
    assert compute_min_cosine_similarity(*(model.embed_texts(texts) for model in models)) > 0.98


def test_custom_clip_model_embeds_the_vocabulary_once(tmp_path, monkeypatch):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", pad_token="<|endoftext|>")
    config = transformers.CLIPConfig(
        text_config=sizes | {"vocab_size": len(tokenizer), "eos_token_id": 2}, vision_config=sizes
    )
    model_directory = tmp_path / "clip"
    transformers.CLIPModel(config).save_pretrained(model_directory)
    transformers.CLIPProcessor(transformers.CLIPImageProcessor(), tokenizer).save_pretrained(model_directory)
    first_captioner, second_captioner = (Captioner(scene_model=str(model_directory)) for _ in range(2))
    monkeypatch.setenv("SCREENASR_CACHE", str(tmp_path))
    words = transcribe_audio(first_captioner, synthesize_speech(JARGON), screen=draw_slide("Optuna", []))
    assert "Optuna" in join_text(words)
    mtimes = get_embedding_mtimes(tmp_path)
    assert len(mtimes) == 3
    assert second_captioner.scene.load_engine()
    assert get_embedding_mtimes(tmp_path) == mtimes


def test_non_clip_model_raises_model_error():
    with pytest.raises(ModelError, match="not a CLIP"):
        Captioner(scene_model="distilbert/distilgpt2")
