"""Drafts, chips, the outbox, and the preconditions for writing to a session."""
