"""Commits, pushes and compares revisions with the user's own git."""
