"""Biasing terms: parsing, extraction, variants and history."""
