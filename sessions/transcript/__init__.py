"""Build the template data for transcripts, panes, session lists and search results."""
