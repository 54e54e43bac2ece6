"""Prometheus metrics. They are counts and durations, and contain no audio, screen or transcript data."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.streams = Gauge("screenasr_streams", "Open streams", registry=registry)
        self.partial_interval = Gauge(
            "screenasr_partial_step_seconds", "Time between partials", registry=registry
        )
        self.audio_seconds = Counter("screenasr_audio_seconds", "Audio recognized", registry=registry)
        self.captions = Counter("screenasr_captions", "Captions emitted", ["kind"], registry=registry)
        self.frames = Counter("screenasr_frames", "Frames read or dropped", ["outcome"], registry=registry)
        self.errors = Counter("screenasr_errors", "Errors sent to clients", ["code"], registry=registry)
        self.lag = Histogram(
            "screenasr_lag_seconds", "From audio's arrival to its recognition", registry=registry
        )
