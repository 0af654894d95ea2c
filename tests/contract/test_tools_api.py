"""The names and signatures in `proofmend.tools.api` may only grow."""

import inspect

from proofmend.tools import api
from tests.contract.snapshot import assert_only_grew


def describe(value):
    """Annotations are left out, since they can name private types."""
    if isinstance(value, property):
        return {"kind": "property"}
    if inspect.isclass(value):
        members = {name: describe(member) for name, member in vars(value).items() if not name.startswith("_")}
        if issubclass(value, Exception):  # A plug-in creates errors, but it is handed its `Project`.
            return {"kind": "exception", "constructor": describe(value.__init__)}
        return {"kind": "class", "members": members}
    parameters, required = {}, []
    for place, (name, parameter) in enumerate(inspect.signature(value).parameters.items()):
        parameters[name] = {"kind": parameter.kind.name}
        if parameter.kind != parameter.KEYWORD_ONLY:
            parameters[name]["place"] = place
        if parameter.default is parameter.empty:
            required.append(name)
        else:
            parameters[name]["default"] = parameter.default
    kind = "async function" if inspect.iscoroutinefunction(value) else "function"
    return {"kind": kind, "parameters": parameters, "required": required}


def test_the_api_for_tools_only_grows():
    assert_only_grew("tools_api", {name: describe(getattr(api, name)) for name in api.__all__})
