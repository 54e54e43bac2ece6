"""Linear layers and device selection, shared by all torch models."""
