"""Runs a model on a draft: its prompt, its sub-agents, and the checks that are made as it goes."""
