"""Lexicons, tokens and text layout."""
