import json
import subprocess
import sys


def test_a_name_is_found_missing_in_a_module_whose_constants_hold_their_own_names(tmp_path):
    """The module `decimal` has `ROUND_UP = "ROUND_UP"`."""
    command = [sys.executable, "-m", "proofmend.probe.look_up_names", str(tmp_path), "decimal.Decimall"]
    (found,) = json.loads(subprocess.check_output(command))
    assert (found["state"], "Decimal" in found["siblings"]) == ("missing", True)
