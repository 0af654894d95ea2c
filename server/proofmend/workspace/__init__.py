"""The user's files as values: text, snapshots, drafts and hunks."""
