"""Optical character recognition of screen content."""
