"""Synchronizes Session rows and cached outlines with the logs on disk."""
