"""The dependencies' telemetry is off, although the user has set no variable to disable it."""

import os
import subprocess
import sys

import pytest
from huggingface_hub.constants import HF_HOME

from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.example import write_recording
from screenasr.utils.files import get_cache_directory
from support import JARGON, run_cli, synthesize_speech

# Besides the opt-outs, XDG_* would redirect writes out of HOME, and CI changes ONNX Runtime's default.
INHERITED_VARIABLES = ("PATH", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH", "OMP_NUM_THREADS", "SSL_CERT_FILE")


@pytest.fixture
def home_directory(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def environment(home_directory):
    """An empty HOME, with the two documented caches outside it so that nothing is downloaded again."""
    return {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ} | {
        "HOME": str(home_directory),
        "HF_HOME": HF_HOME,
        "SCREENASR_CACHE": str(get_cache_directory()),
    }


@pytest.mark.models
def test_caption_with_the_screen_writes_nothing_under_home(tdt, environment, home_directory, tmp_path):
    assert tdt.scene.load_engine()  # Fills the caches for the subprocess.
    write_recording(tmp_path / "talk.mp4", [(draw_slide("Optuna", []), synthesize_speech(JARGON))])
    result = run_cli("caption", tmp_path / "talk.mp4", "--format", "txt", env=environment)
    assert result.returncode == 0, result.stderr
    assert "Optuna" in (tmp_path / "talk.txt").read_text()
    assert list(home_directory.rglob("*")) == []


def test_importing_the_package_disables_telemetry(environment, home_directory):
    program = (
        "import screenasr, onnxruntime, huggingface_hub.constants as constants;"
        "print(constants.HF_HUB_DISABLE_TELEMETRY)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "True\n"
    assert list(home_directory.rglob("*")) == []
