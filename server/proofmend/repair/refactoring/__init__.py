"""Finishes a rename or a move that the user's uncommitted changes have begun."""
