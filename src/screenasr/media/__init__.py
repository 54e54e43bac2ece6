"""Decodes files, images and live sources to timestamped audio and frames."""
