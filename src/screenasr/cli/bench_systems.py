"""Creates the system and the conditions that the options of `bench run` select."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from screenasr.bench.cases import Case
from screenasr.bench.metrics import AUDIO, CAPTION, CONTEXT, CONTROL, IMAGE
from screenasr.bench.runner import BenchmarkRunner
from screenasr.bench.systems import LocalSystem, RemoteSystem
from screenasr.cli.model_options import load_captioner
from screenasr.cluster import Cluster
from screenasr.config import ModelConfig
from screenasr.errors import CasesError
from screenasr.utils.openai_client import OpenAiClient
from screenasr.vision.scene.captioning import create_caption_client


class SystemOptions(NamedTuple):
    system: str
    url: str | None
    family: str | None
    conditions: Sequence[str]
    control: bool
    live: bool
    ray: str | None
    jobs: int
    timeout: float


def create_runner(options: SystemOptions, models: ModelConfig, cases: Sequence[Case]) -> BenchmarkRunner:
    if unknown := set(options.conditions) - {AUDIO, CONTEXT, CAPTION, IMAGE}:
        raise CasesError(f"unknown condition {unknown.pop()!r}; use audio, caption or image")
    if options.system in ("transcription", "chat"):
        return _create_remote_runner(options, models, cases)
    if options.url or options.family:
        raise CasesError("--url and --family require --system transcription or --system chat")
    if options.system == "whisper" and not models.model.startswith("whisper"):
        models = replace(
            models, model="whisper" if models.model == ModelConfig.model else f"whisper:{models.model}"
        )
    conditions, caption_client = _resolve_conditions(options, [CONTEXT]), None
    if CAPTION in conditions:  # Captions are then a separate condition, and not part of frame processing.
        caption_client = create_caption_client(models.caption_url, models.caption_model)
        models = replace(models, caption_url=None, caption_model=None)
    if options.ray:
        cluster = Cluster(options.ray, models, options.live)
        return BenchmarkRunner(cluster, conditions, caption_client, cluster.max_concurrent_tasks)
    captioner = load_captioner(models)
    captioner.warm_up()
    return BenchmarkRunner(LocalSystem(captioner, options.live), conditions, caption_client)


def _create_remote_runner(
    options: SystemOptions, models: ModelConfig, cases: Sequence[Case]
) -> BenchmarkRunner:
    uses_chat = options.system == "chat"
    if not options.url or models.model == ModelConfig.model:
        raise CasesError(f"--system {options.system} requires --url and --model")
    if options.live or options.ray:
        raise CasesError(
            "--live and --ray apply only to the local pipeline; use --jobs for concurrent requests"
        )
    if not uses_chat and IMAGE in options.conditions:
        raise CasesError("a transcription endpoint accepts no image; use --condition caption")
    caption_client = create_caption_client(models.caption_url, models.caption_model)
    has_captions = bool(caption_client) or any(case.caption for case in cases)
    default_conditions = [CAPTION] * has_captions + [IMAGE] * (
        uses_chat and any(case.frame for case in cases)
    )
    conditions = _resolve_conditions(
        options, default_conditions or [CONTEXT if any(case.terms for case in cases) else CAPTION]
    )
    family = options.family or ("ASR" if not uses_chat else "Omni" if IMAGE in conditions else "LALM")
    system = RemoteSystem(OpenAiClient(options.url, models.model, options.timeout), uses_chat, family)
    return BenchmarkRunner(system, conditions, caption_client, options.jobs)


def _resolve_conditions(options: SystemOptions, default_conditions: Sequence[str]) -> list[str]:
    return list(
        dict.fromkeys([AUDIO, *(options.conditions or default_conditions), *[CONTROL] * options.control])
    )
