"""Amplifies quiet speech to the level that the models were trained on."""

from dataclasses import dataclass

import numpy as np

from screenasr.utils.units import FloatArray, Samples

BLOCK_SAMPLES = 512


@dataclass(frozen=True)
class GainConfig:
    """Automatic gain control.

    Attributes:
        target_rms: The level to which the loudest blocks are amplified.
        outlier_blocks: The number of loudest blocks to ignore, so that a click does not set the level.
        min_gain: `normalize_gain` does not apply a smaller gain.
        max_gain: The upper limit of the gain.
    """

    target_rms: float = 0.05
    outlier_blocks: int = 4
    min_gain: float = 2.0
    max_gain: float = 1000.0


def compute_block_levels(audio: Samples) -> FloatArray:
    """The RMS of each complete block, without its DC offset."""
    blocks = audio[: len(audio) // BLOCK_SAMPLES * BLOCK_SAMPLES].reshape(-1, BLOCK_SAMPLES)
    levels: FloatArray = blocks.std(axis=1)
    return levels


def compute_gain(levels: FloatArray, config: GainConfig = GainConfig()) -> FloatArray:
    """The gain for each row of block levels. Loud audio is not attenuated."""
    rank = max(levels.shape[-1] - 1 - config.outlier_blocks, 0)
    level = np.partition(levels, rank, axis=-1)[..., rank]
    gain: FloatArray = np.clip(config.target_rms / (level + 1e-9), 1.0, config.max_gain)
    return gain


def normalize_gain(audio: Samples, config: GainConfig = GainConfig()) -> Samples:
    gain = compute_gain(compute_block_levels(audio), config)
    return audio if gain < config.min_gain else np.clip(audio * gain, -1, 1)
