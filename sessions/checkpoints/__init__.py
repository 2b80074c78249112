"""Records what each turn changed in its workspace. docs/checkpoints.md describes the behaviour."""
