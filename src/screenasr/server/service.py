"""State shared by all connections: the models, the workers and the open sessions."""

import asyncio
import sys
import threading

from screenasr.captioner import Captioner
from screenasr.server.broadcast import Channels, LocalChannels
from screenasr.server.metrics import Metrics
from screenasr.server.send_queue import SendQueue
from screenasr.server.serialization import convert_word
from screenasr.server.session import Session
from screenasr.server.settings import Settings
from screenasr.server.workers.asr import AsrWorker
from screenasr.server.workers.terms import TermsWorker
from screenasr.server.workers.upload import UploadWorker
from screenasr.server.workers.vision import MAX_ACTIVE_SCREENS, VisionWorker
from screenasr_client.protocol import Start

# The ASR worker releases the GIL at every torch operation. While another thread runs Python code, it gets the
# GIL back only after this interval, which by default is 5 ms.
_GIL_SWITCH_INTERVAL_SECONDS = 20e-6


class Service:
    def __init__(self, captioner: Captioner, settings: Settings, channels: Channels | None = None) -> None:
        captioner.stream()  # Raises ModelError if the model cannot stream.
        self.settings = settings
        self.metrics = Metrics()
        self.vision_worker = VisionWorker(self.metrics, lambda: len(self._sessions))
        self.upload_worker = UploadWorker(lambda: bool(self._sessions))
        self.terms_worker = TermsWorker(settings.max_streams)
        self.asr_worker = AsrWorker(self.metrics, self._count_busy_cores)
        self.channels = channels or LocalChannels()
        self.draining = asyncio.Event()
        self.connection_count = self.subscriber_count = self.upload_count = 0
        self.captioner = captioner
        self._sessions: set[Session] = set()
        self._threads = [
            threading.Thread(target=run, daemon=True)
            for run in (self.asr_worker.run, *[self.vision_worker.run] * MAX_ACTIVE_SCREENS)
        ]
        self._original_switch_interval = sys.getswitchinterval()
        self.metrics.streams.set_function(lambda: len(self._sessions))

    @property
    def is_healthy(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def start(self) -> None:
        self.captioner.warm_up()
        sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self.asr_worker.stop()
        self.vision_worker.stop()
        self.upload_worker.stop()
        self.terms_worker.stop()
        for thread in self._threads:
            thread.join()
        sys.setswitchinterval(self._original_switch_interval)  # An embedded server's process goes on.

    def get_overload_reason(self) -> str | None:
        """The reason to reject a new stream, or None if there is capacity."""
        if len(self._sessions) >= self.settings.max_streams:
            return f"the server is at its limit of {self.settings.max_streams} streams"
        if self.asr_worker.shedding_level != "nothing":
            return "the server is overloaded and is not accepting more streams"
        return None

    def open_session(self, options: Start, send_queue: SendQueue) -> Session:
        stream = self.captioner.stream(
            sample_rate=options.sample_rate,
            language=options.language,
            start=options.start,
            resume_from=options.resume_from,
            last_word=convert_word(options.last_word) if options.last_word else None,
            pause=options.pause,
        )
        stream.ban_terms(options.banned)
        self._sessions.add(session := Session(stream, options, send_queue))
        return session

    def close_session(self, session: Session) -> None:
        self._sessions.discard(session)
        self.asr_worker.remove_session(session)
        self.vision_worker.remove_session(session)
        self.terms_worker.remove_session(session)

    def _count_busy_cores(self) -> int:
        return sum(
            worker.busy_core_count for worker in (self.vision_worker, self.upload_worker, self.terms_worker)
        )
