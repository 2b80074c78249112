"""The DSH runtime, its bridge plugin, and the runs on it. Callers supply the Python tools."""
