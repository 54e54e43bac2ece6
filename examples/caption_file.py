"""python caption_file.py RECORDING"""

import sys

from screenasr import Captioner, render

transcript = Captioner().caption(sys.argv[1], terms=["Grafana"])
print(render(transcript, "srt"))
