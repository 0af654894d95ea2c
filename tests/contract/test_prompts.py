"""Prompts and tools must reach the model exactly as recorded, so that a rename cannot change them by accident."""

from tests.contract.shop import FILES, FIX, run_json
from tests.contract.snapshot import load_snapshot
from tests.support.fake_provider import Refusal, call, propose


def test_each_mode_sends_the_recorded_system_prompt_and_tools(project, model):
    project.write(FILES)
    requests = {}
    model.will([FIX, propose()], ["It is right."])
    run_json(project, "fix", "--review")
    requests["fix"], requests["review"] = model.requests
    model.will([call("research", question="Where is the fee?")], ["In fees.py."])
    run_json(project, "run", "Find the fee.")
    requests["edit"], requests["research"] = model.requests[2:4]
    model.will(Refusal(400))
    for mode in ("ask", "plan"):
        run_json(project, "run", "--mode", mode, "Find the fee.")
        requests[mode] = model.requests[-1]

    modes, tools = {}, {}
    for mode, request in requests.items():
        keys = []
        for tool in request["tools"]:
            # Modes share most tools, so each is recorded once unless a mode has its own form of it.
            sent = {key: tool[key] for key in ("name", "description", "input_schema")}
            keys.append(tool["name"] if tools.get(tool["name"], sent) == sent else f"{tool['name']} in {mode}")
            tools[keys[-1]] = sent
        modes[mode] = {"system": request["system"].split("\n"), "tools": keys}
    current = {"modes": modes, "tools": tools}
    assert current == load_snapshot("prompts", current)
