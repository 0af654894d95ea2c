"""Reads Python code without running it: its definitions, tests, imports and names, and searches over them."""
