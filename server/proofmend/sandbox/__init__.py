"""Runs commands in a shadow, confined by a back end and within caps. `Sandbox` is the entry point."""
