"""The probe: the pytest plugin and the scripts that run in the user's interpreter.

It needs only Python 3.9, the standard library and pytest. The folder is copied beside the shadow as `proofmend_probe`,
so its imports are relative.
"""
