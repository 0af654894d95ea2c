"""Repairs that need no model: common one-line mistakes, half-done renames and moves, and outdated expectations."""
