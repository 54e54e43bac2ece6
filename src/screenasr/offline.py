"""Feeds a recording to a stream, one block at a time."""

from collections.abc import Iterable, Iterator

from screenasr.media.recording import Recording
from screenasr.stream import Stream
from screenasr.terms.history import LOOKAHEAD_SECONDS
from screenasr.terms.term import Term
from screenasr.transcript import Caption, Transcript
from screenasr.utils.units import SAMPLE_RATE, Seconds


class OfflineTranscription:
    def __init__(
        self, stream: Stream, recording: Recording, terms: Iterable[Term | str], screen: bool
    ) -> None:
        self.stream, self.recording = stream, recording
        self._use_screen = screen
        self._rejected = stream.set_terms(terms)
        self._segments: list[Caption] = []

    def __iter__(self) -> Iterator[list[Caption]]:
        """Each block's captions. The caller may pause or stop between blocks."""
        for captions in self._decode_blocks():
            self._segments += captions
            yield captions

    def get_transcript(self) -> Transcript:
        notes = (*map(str, self._rejected), *self.recording.notes)
        return Transcript(tuple(self._segments), round(self.stream.time, 3), notes)

    def _decode_blocks(self) -> Iterator[list[Caption]]:
        stream = self.stream
        frames = self.recording.iter_frames() if self._use_screen else iter(())
        frame_time: Seconds = -1.0
        for block in self.recording.iter_audio_blocks(stream.block_seconds):
            stream.queue_audio(block)
            while frame_time <= stream.time + LOOKAHEAD_SECONDS and (frame := next(frames, None)):
                frame_time = frame.time
                stream.push_frame(frame.image, frame.time)
            # A short block is the last, and is recognized in one batch with the end of the file.
            if len(block) >= stream.block_seconds * SAMPLE_RATE:
                yield stream.push_audio(block[:0])
        yield stream.close()
