"""Finds code by what it does: by its words and, with an embedding model, by their meaning."""
