"""The parts of fit_scorer.py."""
