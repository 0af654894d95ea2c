"""Reading code without running it."""
