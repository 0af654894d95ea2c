"""Proofmend fixes failing Python tests, and proves the fix in a sandbox before it offers it."""
