"""Text and scene analysis of video frames."""
