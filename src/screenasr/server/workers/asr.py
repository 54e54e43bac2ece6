"""The worker that recognizes speech, batching across all streams."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch

from screenasr.pipeline.stream_state import decode_streams
from screenasr.server.metrics import Metrics
from screenasr.server.session import AudioBlock, Barrier, Session, log_internal_error
from screenasr.server.workers.backlog import BacklogThrottle
from screenasr.utils.units import FRAME_SECONDS, Seconds
from screenasr_client.protocol import Progress

type SheddingLevel = Literal["nothing", "partials", "frames"]

_POLL_INTERVAL_SECONDS: Seconds = 0.01


@dataclass(frozen=True)
class AsrWorkerConfig:
    """Scheduling and load shedding.

    Attributes:
        min_partial_interval_seconds: Interval between partials when there is spare capacity.
        max_partial_interval_seconds: Upper bound on that interval under load.
        partial_interval_tolerance_seconds: Partials are due this much earlier, because audio blocks arrive
            with jitter.
        partial_duty_cycle: Target fraction of the time spent on partials; finals and OCR need the rest.
        partial_cost_smoothing: Weight of the newest sample in the moving average of a partial batch's time.
        max_batch_audio_seconds: Audio taken from one stream per batch, so that a fast sender cannot starve
            the others. More than this, sent early, is a backlog.
        live_timeout_seconds: A stream that sends no audio for this long no longer throttles backlogs.
        max_partial_backlog_seconds: A stream with more queued audio gets no partials.
        lag_smoothing: Weight of the newest sample in the moving average of the lag.
        lag_expiry_factor: The lag counts as 0 once its age exceeds this multiple of its value.
        shed_partials_lag_seconds: Above this lag, partials stop and new streams are rejected.
        shed_frames_lag_seconds: Above this lag, frames are also deferred.
        progress_interval_seconds: Wall-clock or audio time between `progress` events.
    """

    min_partial_interval_seconds: Seconds = 0.32
    max_partial_interval_seconds: Seconds = 2.0
    partial_interval_tolerance_seconds: Seconds = FRAME_SECONDS / 4
    partial_duty_cycle: float = 0.45
    partial_cost_smoothing: float = 0.2
    max_batch_audio_seconds: Seconds = 4.0
    live_timeout_seconds: Seconds = 2.0
    max_partial_backlog_seconds: Seconds = 8.0
    lag_smoothing: float = 0.5
    lag_expiry_factor: float = 2.0
    shed_partials_lag_seconds: Seconds = 2.0
    shed_frames_lag_seconds: Seconds = 4.0
    progress_interval_seconds: Seconds = 1.0


class _BatchItem(NamedTuple):
    session: Session
    blocks: list[AudioBlock]
    barrier: Barrier | None


class AsrWorker:
    def __init__(
        self,
        metrics: Metrics,
        get_busy_core_count: Callable[[], int],
        config: AsrWorkerConfig = AsrWorkerConfig(),
    ) -> None:
        """`get_busy_core_count` returns the number of cores that the other workers are using."""
        self._core_count, self._get_busy_core_count = torch.get_num_threads(), get_busy_core_count
        self._metrics, self._config = metrics, config
        self._pending_sessions: dict[Session, None] = {}
        self._open_sessions: dict[Session, float] = {}  # With the time of their last input.
        self._throttle = BacklogThrottle()
        self._condition = threading.Condition()
        self._is_stopped = False
        self._lag_seconds: Seconds = 0.0
        self._lag_measured_at = 0.0
        self._partial_cost_seconds: Seconds = 0.0
        self._partials_due_at = 0.0

    @property
    def shedding_level(self) -> SheddingLevel:
        config = self._config
        is_current = time.monotonic() - self._lag_measured_at < config.lag_expiry_factor * self._lag_seconds
        lag = self._lag_seconds if is_current else 0.0
        if lag > config.shed_frames_lag_seconds:
            return "frames"
        return "partials" if lag > config.shed_partials_lag_seconds else "nothing"

    def submit(self, session: Session, item: AudioBlock | Barrier) -> None:
        with self._condition:
            session.input_queue.append(item)
            self._pending_sessions[session], self._open_sessions[session] = None, time.monotonic()
            self._condition.notify()

    def remove_session(self, session: Session) -> None:
        with self._condition:
            self._pending_sessions.pop(session, None)
            self._open_sessions.pop(session, None)
            if not self._open_sessions:  # The lag of closed streams must not cause new ones to be rejected.
                self._lag_seconds = 0.0

    def stop(self) -> None:
        with self._condition:
            self._is_stopped = True
            self._condition.notify()

    def run(self) -> None:
        while batch := self._wait_for_batch():
            try:
                self._process_batch(batch)
            except Exception as error:
                error_event = log_internal_error(error)
                for item in batch:
                    item.session.send_queue.put(error_event)
            self._throttle.complete_batch(time.monotonic())
            del batch  # Otherwise an idle server would retain its last streams' audio.

    def _wait_for_batch(self) -> list[_BatchItem]:
        with self._condition:
            while not (sessions := self._select_sessions()) and not self._is_stopped:
                self._condition.wait(_POLL_INTERVAL_SECONDS if self._pending_sessions else None)
            batch = [] if self._is_stopped else list(map(self._dequeue_item, sessions))
            for session in sessions:  # Moves them to the end, so that backlogs take turns.
                del self._pending_sessions[session]
                if session.input_queue:
                    self._pending_sessions[session] = None
            return batch

    def _select_sessions(self) -> Sequence[Session]:
        now, ready = time.monotonic(), self._get_ready_sessions()
        if not any(
            now - received_at < self._config.live_timeout_seconds and not self._has_backlog(session, now)
            for session, received_at in self._open_sessions.items()
        ):
            return ready
        backlogged = [session for session in ready if self._has_backlog(session, now)]
        live = [session for session in ready if session not in backlogged]
        return self._throttle.select_batch(live, backlogged, now)

    def _has_backlog(self, session: Session, now: float) -> bool:
        item = session.input_queue[0] if session.input_queue else None
        is_early = isinstance(item, AudioBlock) and item.due_at > now
        return is_early and session.queued_seconds > self._config.max_batch_audio_seconds

    def _get_ready_sessions(self) -> list[Session]:
        """The sessions with input, except those whose next audio is waiting for OCR."""
        now, sessions = time.monotonic(), []
        for session in self._pending_sessions:
            item = session.input_queue[0]
            if isinstance(item, AudioBlock) and _must_wait_for_ocr(session, item, now):
                session.ocr_waited_until = now
            else:
                sessions.append(session)
        return sessions

    def _dequeue_item(self, session: Session) -> _BatchItem:
        blocks: list[AudioBlock] = []
        seconds = 0.0
        while session.input_queue and seconds < self._config.max_batch_audio_seconds:
            item = session.input_queue.popleft()
            if isinstance(item, Barrier):
                return _BatchItem(session, blocks, item)
            if blocks and _must_wait_for_ocr(session, item, time.monotonic()):
                session.input_queue.appendleft(item)
                break
            blocks.append(item)
            seconds += item.seconds
        return _BatchItem(session, blocks, None)

    def _process_batch(self, batch: list[_BatchItem]) -> None:
        started_at = time.monotonic()
        # torch's threads synchronize at every operation, so one that shares a core stalls them all.
        torch.set_num_threads(max(self._core_count - self._get_busy_core_count(), 1))
        for session, blocks, barrier in batch:
            if blocks:
                session.stream.queue_audio(np.concatenate([block.samples for block in blocks]))
            if barrier and barrier.flush:
                session.stream.queue_flush()
        # All streams' partials are due at the same time, so that they share a forward pass.
        partials_due = started_at >= self._partials_due_at and self.shedding_level == "nothing"
        with self._condition:
            sessions = [item.session for item in batch]
            sessions += [
                session for session in self._open_sessions if partials_due and session not in sessions
            ]
        for session in sessions:
            has_backlog = session.queued_seconds > self._config.max_partial_backlog_seconds
            emits_partial = partials_due and session.options.partials and not has_backlog
            session.stream.partial_interval = FRAME_SECONDS if emits_partial else None
        caption_kinds = set()
        for session, captions in zip(
            sessions, decode_streams([session.stream for session in sessions]), strict=True
        ):
            for caption in captions:
                session.send_caption(caption)
                caption_kinds.add(kind := "final" if caption.final else "partial")
                self._metrics.captions.labels(kind).inc()
            session.report_format_hint()
        if partials_due:
            self._schedule_partials(started_at, had_only_partials=caption_kinds == {"partial"})
        self._complete_batch(batch)

    def _schedule_partials(self, started_at: float, had_only_partials: bool) -> None:
        config = self._config
        if had_only_partials:
            self._partial_cost_seconds += config.partial_cost_smoothing * (
                time.monotonic() - started_at - self._partial_cost_seconds
            )
        interval = min(
            max(self._partial_cost_seconds / config.partial_duty_cycle, config.min_partial_interval_seconds),
            config.max_partial_interval_seconds,
        )
        self._partials_due_at = started_at + interval - config.partial_interval_tolerance_seconds
        self._metrics.partial_interval.set(interval)

    def _complete_batch(self, batch: list[_BatchItem]) -> None:
        """Updates the lag and the metrics, reports progress and resolves barriers."""
        now, progress_interval = time.monotonic(), self._config.progress_interval_seconds
        lags = {item.session: now - item.blocks[0].received_at for item in batch if item.blocks}
        # Neither audio that was sent early, nor a wait for OCR, nor a closed stream indicates overload.
        due_times = [
            max(item.blocks[0].due_at, item.session.ocr_waited_until)
            for item in batch
            if item.blocks and item.session in self._open_sessions
        ]
        if due_times:
            due_at = min(due_times)
            self._lag_seconds += self._config.lag_smoothing * (max(now - due_at, 0.0) - self._lag_seconds)
            self._lag_measured_at = now
        for session, blocks, barrier in batch:
            seconds, lag = sum(block.seconds for block in blocks), lags.get(session, 0.0)
            session.recognized_seconds += seconds
            session.is_shedding_frames = self.shedding_level == "frames"
            self._metrics.audio_seconds.inc(seconds)
            self._metrics.lag.observe(lag)
            if now - session.progress_sent_at >= progress_interval or seconds >= progress_interval or barrier:
                session.progress_sent_at = now
                progress = Progress(
                    offset=session.stream.finalized_time,
                    audio_offset=session.stream.released_time,
                    lag=round(lag, 3),
                    shedding=self.shedding_level,
                    frames_dropped=session.dropped_frame_count,
                )
                session.send_queue.put(progress)
            if barrier and barrier.future.set_running_or_notify_cancel():
                barrier.future.set_result(None)


def _must_wait_for_ocr(session: Session, block: AudioBlock, now: float) -> bool:
    return (
        now < block.received_at + session.ocr_timeout
        and session.has_unread_screen(block.end_time)
        and not session.is_shedding_frames
    )
