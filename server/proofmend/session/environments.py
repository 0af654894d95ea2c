"""Lets a front end that runs many tasks keep their test environments between them."""

from proofmend.runners.kept import keep_environments

__all__ = ["keep_environments"]
