"""Benchmarks that compare timings with their targets. docs/performance.md has the commands and the figures."""
