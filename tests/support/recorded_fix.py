"""The fix of the example shop, made for real once in each process, and then copied for the tests of what follows it."""

import copy
import json
import os

from proofmend.core.folders import state_folder
from tests.support.fake_provider import edit, propose

RIGHT = edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
_recording = {}


async def fix_shop(shop, model):
    """Return the result of a fix in which the model gave `RIGHT`. Its proposal is waiting in the log."""
    folder = state_folder("conversations")
    if not _recording:
        model.will([RIGHT, propose()])
        result = await shop.fix()
        assert result["verdict"] == "verified"
        files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        _recording.update(root=shop.root, files=files, result=result, seen=copy.deepcopy((model.requests, model.sizes)))
    old_root, new_root = (json.dumps(os.fspath(root))[1:-1].encode() for root in (_recording["root"], shop.root))
    for path, data in _recording["files"].items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(data.replace(old_root, new_root) if path.suffix == ".jsonl" else data)
    model.requests, model.sizes = copy.deepcopy(_recording["seen"])
    return copy.deepcopy(_recording["result"])
