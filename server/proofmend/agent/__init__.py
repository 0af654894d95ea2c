"""The agent's loop. It knows nothing of files or tests."""
