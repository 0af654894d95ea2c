"""Runs the `proofmend` command, for `python -m proofmend`."""

from proofmend.cli.app import main

main()
