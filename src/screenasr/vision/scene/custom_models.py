"""Adapters for user-supplied CLIP models, from `open_clip_torch` or `transformers`."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from PIL import Image as Pillow

from screenasr.errors import ModelError
from screenasr.utils.extras import import_extra
from screenasr.utils.units import FloatArray, ImageArray
from screenasr.vision.scene.embeddings import SceneModel


def load_custom_scene_model(name: str, device: torch.device) -> SceneModel:
    if name.startswith(("hf-hub:", "local-dir:")):
        return _OpenClipModel(name, None, device)
    if name.startswith("open_clip:"):
        architecture, _, weights = name.removeprefix("open_clip:").partition(":")
        if not weights:
            raise ModelError(
                f"scene model {name!r} must name the weights too, as in open_clip:ViT-B-32:laion2b_s34b_b79k"
            )
        return _OpenClipModel(architecture, weights, device)
    return _TransformersModel(name, device)


class _OpenClipModel:
    def __init__(self, name: str, weights: str | None, device: torch.device) -> None:
        open_clip = import_extra("open_clip", "open-clip")
        with _wrap_load_errors(name):
            model, self._preprocess = open_clip.create_model_from_pretrained(name, weights, device=device)
            self._tokenize = open_clip.get_tokenizer(name)
        self._model, self._device, self.fingerprint = model.eval(), device, _compute_fingerprint(model)

    @torch.inference_mode()
    def embed_images(self, images: Sequence[ImageArray]) -> FloatArray:
        pixels = torch.stack([self._preprocess(Pillow.fromarray(image)) for image in images])
        return _convert_to_numpy(self._model.encode_image(pixels.to(self._device)))

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> FloatArray:
        return _convert_to_numpy(self._model.encode_text(self._tokenize(list(texts)).to(self._device)))


class _TransformersModel:
    def __init__(self, name: str, device: torch.device) -> None:
        transformers = import_extra("transformers", "transformers")
        with _wrap_load_errors(name):
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
            if not hasattr(model, "get_image_features") or not hasattr(model, "get_text_features"):
                raise ValueError(f"{type(model).__name__} is not a CLIP-family model")
            self._processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
        self._model, self._device = model.to(device).eval(), device
        self.fingerprint = _compute_fingerprint(model)

    @torch.inference_mode()
    def embed_images(self, images: Sequence[ImageArray]) -> FloatArray:
        inputs = self._processor(images=list(map(Pillow.fromarray, images)), return_tensors="pt")
        return _convert_to_numpy(self._model.get_image_features(**inputs.to(self._device)).pooler_output)

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> FloatArray:
        # SigLIP pools the last position of a fixed-length sequence.
        padding = "max_length" if "siglip" in self._model.config.model_type else True
        max_length = self._model.config.text_config.max_position_embeddings
        inputs = self._processor.tokenizer(
            [text.lower() for text in texts],
            padding=padding,
            truncation=True,
            max_length=max_length,
            return_tensors="pt",
        )
        return _convert_to_numpy(self._model.get_text_features(**inputs.to(self._device)).pooler_output)


@contextmanager
def _wrap_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # These toolkits' exceptions have no common base class.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ModelError(f"cannot load the scene model {name}: {reason}") from error


def _compute_fingerprint(model: torch.nn.Module) -> str:
    """Hashes a sample of every tensor, so that fine-tuning any layer changes the result."""
    digest = hashlib.sha256()
    for tensor in model.parameters():
        digest.update(_convert_to_numpy(tensor.detach().flatten()[:256]).tobytes())
    return digest.hexdigest()


def _convert_to_numpy(tensor: torch.Tensor) -> FloatArray:
    return tensor.float().cpu().numpy()
