"""Compares a claim with the passages that it cites. Pure: no model, network or Django."""
