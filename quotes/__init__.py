"""Quoted passages, code snapshots, and their text formats."""
