"""Runs the probe inside a project's own test command, such as `python -m unittest` or `manage.py test`.

The command does all that it usually does: it reads its settings, finds and orders the tests, and creates the test
databases. When it starts its suite, the probe takes over and runs the tests that the request selects. pytest is not
needed and is never imported, so this package calls the probe's hooks itself.
"""
