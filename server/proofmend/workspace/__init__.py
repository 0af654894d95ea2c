"""Reads, compares and writes the user's files, as text, snapshots, drafts and hunks."""
