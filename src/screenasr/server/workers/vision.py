"""The worker that processes frames, off the audio's critical path."""

import base64
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial

import torch

from screenasr.errors import MediaError
from screenasr.server.metrics import Metrics
from screenasr.server.session import Session, log_internal_error
from screenasr.server.workers.scheduler import FairScheduler, lower_thread_priority
from screenasr.server.workers.screen_queue import QueuedScreen, ScreenQueue
from screenasr.utils.units import Seconds
from screenasr_client.protocol import Error, Screen, ScreenText

OCR_THREAD_COUNT = max((os.cpu_count() or 1) // 4, 1)  # The other cores are reserved for speech recognition.
MAX_ACTIVE_SCREENS = 4  # Each keeps its decoded image in memory while it is paused.
# Screen text is processed with the GIL held, which slows recognition for every stream. Beside other streams,
# one stream's text gets this fraction of the time.
_TEXT_DUTY_CYCLE = 0.2
_MAX_WAIT_SECONDS = 60


class VisionWorker:
    """`run` is called on `MAX_ACTIVE_SCREENS` threads, which take turns, so a dense frame delays no other."""

    def __init__(self, metrics: Metrics, get_stream_count: Callable[[], int]) -> None:
        self._metrics, self._get_stream_count = metrics, get_stream_count
        self._queues: dict[Session, ScreenQueue] = {}
        self._active_times: dict[Session, Seconds] = {}  # Of the screens that are being read.
        self._scheduler = FairScheduler()
        self._condition = threading.Condition()
        self._is_stopped = False

    @property
    def busy_core_count(self) -> int:
        return OCR_THREAD_COUNT * self._scheduler.running_count

    def submit(self, session: Session, entry: QueuedScreen) -> None:
        with self._condition:
            if session not in self._queues:
                self._queues[session] = ScreenQueue(partial(self._count_dropped_frame, session))
            self._queues[session].put(entry)
            self._publish_state(session)

    def advance_time(self, session: Session) -> None:
        """Must be called when `session.received_time` has increased."""
        with self._condition:
            if (queue := self._queues.get(session)) and queue.advance_time(session.received_time):
                self._publish_state(session)

    def is_queue_full(self, session: Session) -> bool:
        with self._condition:
            return session in self._queues and self._queues[session].is_full

    def remove_session(self, session: Session) -> None:
        with self._condition:
            self._queues.pop(session, None)
        self._scheduler.close_account(session.vision_account)

    def stop(self) -> None:
        with self._condition:
            self._is_stopped = True
            for session in self._active_times:
                self._scheduler.close_account(session.vision_account)
            self._condition.notify_all()

    def run(self) -> None:
        lower_thread_priority()
        torch.set_num_threads(OCR_THREAD_COUNT)
        while self._process_next_screen():
            pass

    def _publish_state(self, session: Session) -> None:
        if queue := self._queues.get(session):
            session.unread_screen_time = min(queue.first_time, self._active_times.get(session, math.inf))
        self._condition.notify_all()

    def _get_due_times(self) -> dict[Session, float]:
        """A stream's screens are read one at a time."""
        return {
            session: queue.due_at
            for session, queue in self._queues.items()
            if session not in self._active_times
        }

    def _get_next_delay(self) -> Seconds:
        return min(self._get_due_times().values(), default=math.inf) - time.monotonic()

    def _process_next_screen(self) -> bool:
        """Returns False once the worker is stopped."""
        with self._condition:
            while not self._is_stopped and (delay := self._get_next_delay()) > 0:
                self._condition.wait(min(delay, _MAX_WAIT_SECONDS))
            if self._is_stopped:
                return False
            session, _ = min(self._get_due_times().items(), key=lambda item: item[1])
            queue = self._queues[session]
            if session.is_shedding_frames:
                queue.defer_reading(time.monotonic())
                return True
            entry = queue.pop(time.monotonic())
            self._active_times[session] = entry.time
        initial_cpu_seconds = time.thread_time()
        is_read = self._process_screen(session, entry.screen)
        with self._condition:
            if isinstance(entry.screen, ScreenText) and self._get_stream_count() > 1:
                cpu_seconds = time.thread_time() - initial_cpu_seconds
                queue.defer_reading(time.monotonic(), cpu_seconds / _TEXT_DUTY_CYCLE - cpu_seconds)
            if not is_read:
                queue.cancel_repeat(entry.screen)
            elif not entry.is_repeat:
                self._metrics.frames.labels("read").inc()
            del self._active_times[session]
            self._publish_state(session)
        return True

    def _process_screen(self, session: Session, screen: Screen) -> bool:
        """Returns True on success. A failure is sent to the client as a non-fatal error."""
        try:
            with self._scheduler.schedule_task(session.vision_account):
                if isinstance(screen, ScreenText):
                    terms_changed = session.stream.push_text(screen.text, screen.time)
                else:
                    terms_changed = session.stream.push_frame(_decode_base64(screen.image), screen.time)
                if terms_changed:
                    session.report_terms()
        except CancelledError:
            pass
        except MediaError as error:
            session.send_queue.put(Error(code="bad_frame", message=str(error), fatal=False))
        except Exception as error:
            session.send_queue.put(log_internal_error(error).model_copy(update={"fatal": False}))
        else:
            return True
        return False

    def _count_dropped_frame(self, session: Session) -> None:
        session.dropped_frame_count += 1
        self._metrics.frames.labels("dropped").inc()


def _decode_base64(image: str) -> bytes:
    try:
        return base64.b64decode(image, validate=True)
    except ValueError as error:
        raise MediaError("the frame's image is not base64") from error
