"""Adapters between other vendors' APIs and the native protocol."""
