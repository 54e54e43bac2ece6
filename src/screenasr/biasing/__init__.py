"""Contextual biasing: candidate generation, scoring and selection."""
