"""Turn Markdown, code, diffs and terminal output into safe HTML."""
