"""python sdk_sync.py TALK.wav ws://127.0.0.1:8765"""

import sys
import wave

from screenasr_client import Client, Final

with wave.open(sys.argv[1]) as wav:
    options = {"sample_rate": wav.getframerate(), "channels": wav.getnchannels()}
    with Client(sys.argv[2], terms=["Grafana"], **options) as client:
        client.send_audio(wav.readframes(wav.getnframes()))

for event in client:
    if isinstance(event, Final):
        print(f"{event.start:7.2f}  {event.text}")
