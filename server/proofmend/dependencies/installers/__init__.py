"""The tools that a project can manage its packages with."""
