"""The worker threads that run the models for all connections."""
