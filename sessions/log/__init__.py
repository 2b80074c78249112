"""Parses DSH logs: bytes -> typed events -> outline.

This package does not import Django, and its only I/O is reading files in a DSH home.
"""
