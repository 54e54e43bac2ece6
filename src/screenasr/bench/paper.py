"""The paper's results, for reference: Fu et al., "ScreenASR-Bench", arXiv 2610.16260, Table 1."""

from statistics import mean
from typing import NamedTuple

from screenasr.bench.cases import LEVELS
from screenasr.bench.metrics import compute_nvg

DATASET_ID = "MingweiFu/ScreenASR-Bench"

Recalls = tuple[float, float, float]  # ETE, EVE, ISE


class PaperResult(NamedTuple):
    family: str
    name: str
    audio_recalls: Recalls
    vision_recalls: dict[str, Recalls]


PAPER_RESULTS = (
    PaperResult("ASR", "FireRedASR2-LLM", (35.11, 43.07, 34.62), {}),
    PaperResult("ASR", "MiMo-V2.5-ASR", (47.07, 59.28, 54.99), {}),
    PaperResult("ASR", "Qwen3-ASR-1.7B", (34.1, 42.52, 39.1), {"caption": (77.86, 52.77, 44.4)}),
    PaperResult("ASR", "Qwen-Audio-3.0-ASR", (45.55, 58.45, 53.16), {"caption": (47.07, 60.53, 54.18)}),
    PaperResult("ASR", "Seed-ASR-2.0", (48.28, 62.22, 51.43), {"caption": (82.57, 70.74, 58.28)}),
    PaperResult("LALM", "MOSS-Audio-8B-Instruct", (40.71, 51.11, 46.44), {"caption": (81.42, 58.59, 50.1)}),
    PaperResult("LALM", "MiMo-Audio-7B-Instruct", (43.0, 51.66, 45.42), {"caption": (82.06, 60.25, 51.12)}),
    PaperResult("LALM", "StepAudio-2.5-Chat", (45.93, 52.77, 48.88), {"caption": (71.25, 56.09, 51.53)}),
    PaperResult(
        "Omni",
        "Qwen3-Omni",
        (56.23, 66.62, 59.47),
        {"image": (80.41, 75.9, 64.56), "caption": (79.13, 73.68, 66.6)},
    ),
    PaperResult(
        "Omni",
        "MiMo-V2.5",
        (62.98, 68.42, 63.95),
        {"image": (88.68, 77.01, 71.28), "caption": (90.2, 74.93, 69.86)},
    ),
    PaperResult(
        "Omni",
        "Qwen3.5-Omni-Plus",
        (62.09, 69.81, 65.99),
        {"image": (81.81, 78.09, 73.12), "caption": (84.86, 77.95, 72.51)},
    ),
    PaperResult(
        "Omni",
        "Doubao-Seed-2.0-lite",
        (53.56, 58.31, 57.03),
        {"image": (84.27, 71.33, 66.8), "caption": (85.68, 72.58, 66.19)},
    ),
)


def compute_family_gains() -> dict[str, dict[str, float]]:
    """The paper's Table 2: for each family, the mean NVG of its rows with vision."""
    return {
        family: {
            level: mean(
                compute_nvg(system.audio_recalls[index], recalls[index]) or 0.0
                for system in PAPER_RESULTS
                if system.family == family
                for recalls in system.vision_recalls.values()
            )
            for index, level in enumerate(LEVELS)
        }
        for family in dict.fromkeys(system.family for system in PAPER_RESULTS)
    }
