"""Turns a failing test run into evidence: groups of failures, ranked suspects and the brief."""
