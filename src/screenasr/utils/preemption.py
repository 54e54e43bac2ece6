"""Cooperative preemption: a scheduler may pause or cancel a long computation at its checkpoints."""

from collections.abc import Callable
from contextvars import ContextVar

checkpoint_hook: ContextVar[Callable[[], None] | None] = ContextVar("checkpoint_hook", default=None)


def run_checkpoint() -> None:
    """May block or raise, so the caller must hold no lock. Does nothing outside a scheduler."""
    if hook := checkpoint_hook.get():
        hook()
