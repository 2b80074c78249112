"""Converts edits, undos and forks to native log events. No Django, like `sessions.log`."""
