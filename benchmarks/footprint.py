"""Start-up time, and peak memory for a talk and for the same talk repeated to two hours."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import av

from common import create_parser, read_cases


def measure_command(*arguments):
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "screenasr", *arguments], stdout=subprocess.DEVNULL)
    _, status, resource_usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return (
        time.perf_counter() - start_time,
        resource_usage.ru_maxrss / 2**20,
    )  # On Linux, ru_maxrss is in kilobytes.


def repeat_recording(source, target, repeat_count):
    with av.open(str(target), "w") as output:
        with av.open(str(source)) as first:
            streams = [output.add_stream_from_template(stream) for stream in first.streams]
            duration = first.duration / av.time_base + 1
        for repetition in range(repeat_count):
            with av.open(str(source)) as part:
                for packet in part.demux():
                    if packet.dts is not None:
                        shift = round(repetition * duration / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = streams[packet.stream.index]
                        output.mux(packet)


def main():
    data = create_parser(__doc__).parse_args().data
    clip = read_cases(data / "librispeech/test-clean.jsonl")[0].audio
    print(f"--help: {median(measure_command('--help')[0] for _ in range(3)):.2f} s")
    clip_seconds = median(measure_command("caption", clip, "-o", "-")[0] for _ in range(3))
    print(f"start to exit, one clip: {clip_seconds:.1f} s")
    with tempfile.TemporaryDirectory() as directory:
        repeat_recording(talk := data / "talks/gauge-talk.mp4", long_path := Path(directory) / "long.mp4", 11)
        for name, path in (("12 min", talk), ("2 h 9 min", long_path)):
            print(
                "{}: {:.0f} s, peak {:.2f} GiB".format(name, *measure_command("caption", path, "-o", "-")),
                flush=True,
            )


if __name__ == "__main__":
    main()
