"""python push_stream.py MONO.wav"""

import sys
import wave

import numpy as np

from screenasr import Captioner

with wave.open(sys.argv[1]) as wav:
    stream = Captioner().stream(sample_rate=wav.getframerate())
    stream.push_text("Dashboards in Grafana")  # Or push_frame(image).
    while block := wav.readframes(wav.getframerate() // 2):
        for caption in stream.push_audio(np.frombuffer(block, np.int16)):
            print("final" if caption.final else "partial", caption.text)
for caption in stream.close():
    print("final", caption.text)
