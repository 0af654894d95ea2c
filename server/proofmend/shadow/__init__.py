"""Disposable copies of the project."""
