"""Loads the scene engine on first use, since audio alone never needs its 1.5 GB model."""

import logging
import threading
from collections.abc import Callable

from screenasr.errors import ModelError
from screenasr.vision.scene.embeddings import SceneModel
from screenasr.vision.scene.engine import SceneEngine
from screenasr.vision.scene.packs import load_user_packs

log = logging.getLogger(__name__)


class SceneLoader:
    def __init__(self, load_model: Callable[[], SceneModel]) -> None:
        self._load_model = load_model
        self._user_packs = load_user_packs()
        self._lock = threading.Lock()
        self._was_attempted = False
        self._engine: SceneEngine | None = None

    def get_signature(self) -> str:
        """Returns a string that changes when the weights or the user's packs change."""
        engine = self.load_engine()
        return repr((engine and engine.model.fingerprint, self._user_packs))

    def load_engine(self) -> SceneEngine | None:
        """Returns None, after one warning, if the model cannot be loaded."""
        with self._lock:
            if not self._was_attempted:
                self._was_attempted = True
                try:
                    self._engine = SceneEngine(self._load_model(), self._user_packs)
                except ModelError as error:
                    log.warning("Scene analysis is disabled; only OCR is used: %s", error)
            return self._engine
