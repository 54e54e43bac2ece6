"""Utilities that are not specific to speech or vision."""
