"""The server as a Ray Serve application: `serve run deploy/serve.yaml`."""

import os
from contextlib import suppress
from typing import Any

from fastapi import FastAPI

from screenasr.config import ModelConfig
from screenasr.errors import ScreenASRError
from screenasr.server.broadcast import CaptionUpdate, LocalChannels
from screenasr.server.settings import Settings
from screenasr.utils.extras import import_extra

ray, serve = import_extra("ray", "ray"), import_extra("ray.serve", "ray")


class _SharedChannels:
    """One actor stores all broadcast channels, so that a subscriber can connect to any replica."""

    def __init__(self) -> None:
        actor = ray.remote(LocalChannels).options(
            name="screenasr-broadcasts", get_if_exists=True, lifetime="detached", num_cpus=0, max_restarts=-1,
            max_concurrency=100_000,
        )  # fmt: skip
        self._actor = actor.remote()

    async def publish_caption(
        self, channel: str, publisher_id: str, caption: str | None, is_final: bool
    ) -> None:
        await self._call_actor("publish_caption", channel, publisher_id, caption, is_final)

    async def remove_publisher(self, channel: str, publisher_id: str) -> None:
        await self._call_actor("remove_publisher", channel, publisher_id)

    async def revoke_channel(self, channel: str) -> None:
        await self._call_actor("revoke_channel", channel)

    async def poll_captions(self, channel: str, last_sequence: int) -> CaptionUpdate | None:
        update: CaptionUpdate | None = await self._call_actor("poll_captions", channel, last_sequence)
        return update

    async def is_live(self, channel: str) -> bool:
        return bool(await self._call_actor("is_live", channel))

    async def _call_actor(self, method_name: str, *arguments: object) -> Any:
        with suppress(ray.exceptions.RayActorError):  # An actor restart must not fail the caller.
            return await getattr(self._actor, method_name).remote(*arguments)
        return None


def application(arguments: dict[str, Any]) -> Any:
    """`arguments` are the fields of `ModelConfig`, plus `origins` and `max_streams`."""
    # Ray's proxy chooses the listening address, which may not be loopback.
    if not (token := os.environ.get("SCREENASR_TOKEN")):
        raise ScreenASRError("on Ray the server always needs a token: set SCREENASR_TOKEN")
    options = dict(arguments)
    origins, max_streams = tuple(options.pop("origins", ())), options.pop("max_streams", Settings.max_streams)
    settings, models = Settings(token=token, origins=origins, max_streams=max_streams), ModelConfig(**options)

    def create_replica_app() -> FastAPI:
        from screenasr.captioner import Captioner
        from screenasr.server.app import create_app
        from screenasr.server.service import Service

        service = Service(Captioner.from_config(models, ocr_threads=1), settings, _SharedChannels())
        service.start()
        return create_app(service)

    return serve.deployment(serve.ingress(create_replica_app)(), name="screenasr").bind()
