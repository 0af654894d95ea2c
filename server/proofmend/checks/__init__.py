"""Running pytest, and what follows from a run: evidence and verdicts."""
