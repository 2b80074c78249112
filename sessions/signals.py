"""Signals by which a lower layer reaches a higher one. `receivers.py` has their receivers."""

from django.dispatch import Signal

# Sent with the sessions `source` and `target`, before the rows of one are moved to the other.
sessions_merging = Signal()

# Sent with `run`, when the model starts to answer a new prompt. A receiver must not block.
turn_started = Signal()
