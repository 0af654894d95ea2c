"""Runs pytest on a draft, and holds what such a run showed."""
