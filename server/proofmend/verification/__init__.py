"""Decides the verdict on a draft from test runs, and detects drafts that cheat."""
