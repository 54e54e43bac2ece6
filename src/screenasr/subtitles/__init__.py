"""Words to cues to files."""
