"""Synthetic speech, frames and benchmark cases."""
