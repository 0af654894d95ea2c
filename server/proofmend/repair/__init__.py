"""Repairs that need no model: common one-line mistakes, half-done renames, library upgrades, outdated tests."""
