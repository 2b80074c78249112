"""Deleting sessions, and archiving or exporting several at once."""
