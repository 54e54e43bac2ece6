"""python resume_stream.py MONO.wav"""

import sys
import wave

import numpy as np

from screenasr import Captioner

with wave.open(sys.argv[1]) as wav:
    sample_rate = wav.getframerate()
    audio = np.frombuffer(wav.readframes(wav.getnframes()), np.int16)

captioner = Captioner()

# The first stream is abandoned halfway, without close(), as it would be after a crash.
first_stream = captioner.stream(sample_rate=sample_rate)
finals = [caption for caption in first_stream.push_audio(audio[: len(audio) // 2]) if caption.final]
for caption in finals:
    print("first:", caption.text)

# The last final is the checkpoint. Without one, the second stream starts from the beginning.
start, resume_from, last_word = 0.0, 0.0, None
if finals:
    start, resume_from, last_word = finals[-1].audio_offset, finals[-1].offset, finals[-1].words[-1]

second_stream = captioner.stream(
    sample_rate=sample_rate, start=start, resume_from=resume_from, last_word=last_word
)
for caption in second_stream.push_audio(audio[round(start * sample_rate) :]) + second_stream.close():
    if caption.final:
        print("second:", caption.text)
