"""Builds cases from videos in the paper's three stages: collect, screen and verify."""
