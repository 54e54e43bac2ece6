"""The time and memory that the scene model adds to a new frame, versus OCR alone."""

import os
from statistics import median

from common import create_parser, read_process_usage, time_call
from screenasr import Captioner
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.media.images import decode_image, load_frame_image


def iter_frames(data):
    """Yields each photograph as a full frame and in the corner of a slide."""
    for path in sorted((data / "photos").glob("*.jpg"))[:20]:
        photo, slide = decode_image(path), draw_slide("Example", ["Questions welcome"])
        slide.paste(photo.resize((380, 380)), (860, 300))
        yield from map(load_frame_image, (photo.resize((1280, 720)), slide))


def main():
    frames, captioner = list(iter_frames(create_parser(__doc__).parse_args().data)), Captioner()
    scene, runs, memory = captioner.scene, [], []
    for captioner.scene in (None, scene):
        captioner.warm_up()
        runs.append([time_call(captioner.stream().push_frame, frame, 0)[1] for frame in frames])
        memory.append(read_process_usage(os.getpid())[1])
    added_seconds = [with_scene - ocr_only for ocr_only, with_scene in zip(*runs, strict=True)]
    print(f"a new scene: median {median(added_seconds):.2f} s, worst {max(added_seconds):.2f} s")
    print(f"memory, with both towers: {memory[1] - memory[0]:.0f} MB more")


if __name__ == "__main__":
    main()
