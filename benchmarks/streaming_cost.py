"""CPU per stream on continuous speech: cached context versus re-encoding 10 s of left context.

Both run int8 and produce a partial at each step. screenasr includes its finals; the baseline has no second
pass.
"""

import time

from common import create_parser, read_audio
from screenasr import Captioner
from screenasr.asr.backend import DecodeRequest
from screenasr.pipeline.rescoring import recognize_batch
from screenasr.pipeline.stream_state import PARTIAL_INTERVAL
from screenasr.utils.units import FRAME_SAMPLES, SAMPLE_RATE

LEFT_FRAMES = 125
UNCACHED_FRAMES = 24  # The trailing frames that the backend also re-encodes for each partial.
DURATION_SECONDS = 60


def main():
    audio = read_audio(create_parser(__doc__).parse_args().data / "talks/gauge-talk.mp4")
    captioner = Captioner()
    captioner.warm_up()
    backend, stream, step = captioner.backend, captioner.stream(), round(PARTIAL_INTERVAL * SAMPLE_RATE)
    cached_seconds = baseline_seconds = 0.0
    for end in range(20 * SAMPLE_RATE, (20 + DURATION_SECONDS) * SAMPLE_RATE, step):
        start_time = time.process_time()
        stream.push_audio(audio[end - step : end])
        split_time = time.process_time()
        window = audio[end - (LEFT_FRAMES + UNCACHED_FRAMES) * FRAME_SAMPLES : end]
        recognize_batch(backend, captioner.scorer, [DecodeRequest(window, LEFT_FRAMES)])
        cached_seconds, baseline_seconds = (
            cached_seconds + split_time - start_time,
            baseline_seconds + time.process_time() - split_time,
        )
    print(
        f"CPU s per audio s: cached {cached_seconds / DURATION_SECONDS:.2f}, "
        f"re-encoding {baseline_seconds / DURATION_SECONDS:.2f}"
    )


if __name__ == "__main__":
    main()
