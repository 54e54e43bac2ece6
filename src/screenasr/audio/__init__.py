"""PCM conversion, gain, voice activity detection and endpointing."""
