"""What runs in the user's interpreter: Python 3.9 or later, with nothing but the standard library and pytest.

The folder is copied beside the shadow as `proofmend_probe`, so its imports are relative.
"""
