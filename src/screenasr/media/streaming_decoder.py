"""Decodes audio whose container arrives in chunks, as from a browser's MediaRecorder."""

import queue
import threading
from collections.abc import Iterator, Mapping

import av
import numpy as np

from screenasr.errors import MediaError
from screenasr.media.container import UNTRUSTED_INPUT_OPTIONS

_MAX_CHUNK_BYTES = 1 << 16  # A small message can decode to hours of PCM.


class StreamingAudioDecoder:
    """FFmpeg pulls its input, so it runs on a worker thread that strictly alternates with the caller."""

    def __init__(
        self,
        sample_rate: int,
        channel_count: int,
        sample_format: str,
        raw_options: Mapping[str, str] | None = None,
    ) -> None:
        """Outputs interleaved `sample_format`, "s16" or "flt". `raw_options` describes headerless input."""
        self._resampler = av.AudioResampler(sample_format, f"{channel_count}c", sample_rate)
        self._raw_options = dict(raw_options or {})
        self._input, self._output = memoryview(b""), bytearray()
        self._is_input_ended = self._is_closed = self._is_finished = False
        self._resume_signal = threading.Semaphore(0)
        self._results: queue.SimpleQueue[bytes | MediaError] = queue.SimpleQueue()
        threading.Thread(target=self._run_worker, daemon=True).start()

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yields all PCM that is decodable so far. Empty `data` marks the end of the input."""
        self._input, self._is_input_ended = memoryview(data), not data
        while not self._is_finished and (self._input or self._is_input_ended or self._output):
            self._resume_signal.release()
            if isinstance(result := self._results.get(), MediaError):
                raise result
            if result:
                yield result

    def close(self) -> None:
        self._is_closed = True
        self._resume_signal.release()

    def read(self, size: int) -> bytes:
        """FFmpeg's read callback. It blocks until there is input."""
        while not (self._input or self._is_input_ended or self._is_closed):
            self._yield_output()
        data, self._input = self._input[:size], self._input[size:]
        return b"" if self._is_closed else bytes(data)

    def _yield_output(self) -> None:
        pcm = bytes(self._output[:_MAX_CHUNK_BYTES])
        del self._output[:_MAX_CHUNK_BYTES]
        self._results.put(pcm)
        self._resume_signal.acquire()

    def _run_worker(self) -> None:
        self._resume_signal.acquire()
        result: bytes | MediaError = MediaError("the audio cannot be decoded")
        try:
            self._decode_input()
            result = bytes(self._output)
        except av.FFmpegError, IndexError, ValueError:
            result = MediaError(
                "the audio is not in a container that can be decoded; for raw audio, specify its encoding"
            )
        finally:
            self._is_finished = True
            self._results.put(result)

    def _decode_input(self) -> None:
        input_format = self._raw_options.pop("format", None)
        options = self._raw_options if input_format else dict(UNTRUSTED_INPUT_OPTIONS)
        options |= {"probesize": "32", "analyzeduration": "1"}  # By default FFmpeg waits for 5 s of audio.
        with av.open(self, "r", input_format, container_options=options) as container:
            for frame in container.decode(container.streams.audio[0]):
                frame.pts = None
                for block in self._resampler.resample(frame):
                    self._output += np.asarray(block.to_ndarray()).tobytes()
                while len(self._output) > _MAX_CHUNK_BYTES and not self._is_closed:
                    self._yield_output()
                if self._is_closed:
                    return
        for block in self._resampler.resample(None):
            self._output += np.asarray(block.to_ndarray()).tobytes()
