"""Downloads the models and voices for test_ray.py, which runs without a network."""

from screenasr import Captioner
from screenasr.bench.synthetic.voices import VOICES, Voice

if __name__ == "__main__":
    Captioner().scene.load_engine()
    for voice_name in VOICES:
        Voice(voice_name)
