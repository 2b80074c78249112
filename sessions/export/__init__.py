"""Exports a session as Markdown, HTML or JSON, with likely secrets masked."""
