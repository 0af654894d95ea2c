"""Shadows: disposable copies of the project, in which tests and commands run."""
