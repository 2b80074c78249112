"""Token usage and estimated cost, from the counts recorded in session logs."""
