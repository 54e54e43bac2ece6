"""Type aliases and audio constants that all packages share."""

import numpy as np
from numpy.typing import NDArray

type Seconds = float
type FloatArray = NDArray[np.float32]
type Samples = NDArray[np.float32]  # Mono, at SAMPLE_RATE, with a full scale of 1.0.
type ImageArray = NDArray[np.uint8]  # (height, width) for grayscale, or (height, width, 3) for RGB.

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 1280  # One encoder frame.
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
