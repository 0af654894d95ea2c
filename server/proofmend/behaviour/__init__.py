"""The behaviour diff: runs the same calls with the old and the new code, and finds those that come out differently."""
