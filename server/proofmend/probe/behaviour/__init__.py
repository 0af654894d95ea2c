"""The probe's side of the behaviour diff: it makes calls on one version of the code, and reports what they gave.

One process searches, on the new code: it finds the tests that reach the change, and varies their inputs. Other
processes replay what it did. Proofmend compares the reports; nothing here sees both versions.
"""
