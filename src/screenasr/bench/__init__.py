"""ScreenASR-Bench: cases, the runner, metrics, reports and a synthetic data set."""
