"""The streaming core: audio, frames and terms in, captions out. Models are injected, and it does no I/O."""
