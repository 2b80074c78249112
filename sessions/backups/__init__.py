"""Backup archives of the database and the data directory."""
