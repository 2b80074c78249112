"""Team features: session shares, and the push and pull protocol."""
