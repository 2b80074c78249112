"""A client for Cited, a server that answers questions from documents and cites its sources."""
