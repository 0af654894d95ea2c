"""The language server's commands and the MCP server's tools may only grow."""

import json
import os

from tests.contract.shop import FAILING_TEST, FILES, FIX, commit_all, make_patch
from tests.contract.snapshot import assert_only_grew, describe_result, simplify_schema
from tests.support.editor import Editor
from tests.support.fake_provider import propose


async def test_lsp_commands_and_their_arguments_only_grow(project, model):
    editor, results = Editor(commit_all(project.write(FILES)).root), {}
    source, tests = editor.uri("fees.py"), editor.uri("test_fees.py")

    async def execute(command, **argument):
        """The server ignores a field that it does not know, so refusing a wrong type shows that it knows one."""
        command, known = f"proofmend.{command}", {}
        for field in argument:
            refused = await editor.execute(command, {**argument, field: []})
            known[field] = refused.get("error", {}).get("code") == "bad-arguments"
        result = await editor.execute(command, argument)
        results[command] = {"arguments": known, **describe_result(result)}
        return result

    async def propose_fix(command, **argument):
        """Return the proposal's id, as the code action that accepts it has it."""
        model.will([FIX, propose()])
        await execute(command, **argument)
        actions = (await editor.actions("test_fees.py", 1)).values()
        commands = [action.command for action in actions if action.command]
        return next(each.arguments[0]["id"] for each in commands if each.command == "proofmend.acceptProposal")

    async with editor.running(previews=False):
        editor.open("fees.py")
        editor.open("test_fees.py")
        model.will(["Done."])
        for command in ("fixDiagnostic", "editSelection"):
            await execute(command, uri=source, first=2, last=3, text=f"Words for {command}.")
            assert f"Words for {command}." in json.dumps(model.requests[-1]["messages"])
        for command in ("explainSelection", "writeTest"):
            await execute(command, uri=source, first=2, last=3)
        await execute("fixTraceback", uri=source, text="KeyError: 'fee'")
        assert (await execute("runTests", uri=tests, first=5))["tests"]["ran"] == 1
        await execute("explainFailure", uri=tests, test=FAILING_TEST, first=9)
        await execute("rejectProposal", id=await propose_fix("updateTest", uri=tests, test=FAILING_TEST, first=9))
        proposal = await propose_fix("fixTest", uri=tests, test=FAILING_TEST, first=9)
        await execute("acceptProposal", id=proposal)
        (project / "fees.py").write_text(editor.text("fees.py"))
        await execute("checkChanges", uri=source, base="HEAD")
        for command in ("keepOldBehaviour", "addAsTest"):  # The comparison is off, so there is no such difference.
            await execute(command, id=proposal, difference=0)
        # The project has no remote, so nothing can be pushed.
        await execute("openPullRequest", uri=source, id=proposal, text="Free.", branch="pr", checkpoint=False)
        assert results["proofmend.openPullRequest"].pop("error") != "bad-arguments"  # It depends on having `gh`.
        made = await execute("commitProposal", uri=source, id=proposal, text="Free.", branch="free", checkpoint=False)
        assert (made["branch"], made["message"].strip()) == ("free", "Free.")
        await execute("undo", uri=source, id=proposal)
        await execute("showReport", uri=source, id=proposal)
        await execute("doctor", uri=source, fix=False)
        await execute("cancel", id=proposal)
        await execute("trustFolder", uri=source)
    assert_only_grew("lsp", results)


async def test_mcp_tools_and_their_results_only_grow(project):
    from mcp import Client, StdioServerParameters  # The SDK takes a second to import.

    program, *arguments = project.write(FILES).command("mcp")
    server = StdioServerParameters(command=program, args=arguments, cwd=project.root, env=dict(os.environ))
    calls = {
        "explain": ("explain", {"tests": [FAILING_TEST]}),
        "fix": ("fix", {}),
        "verify": ("verify", {"patch": make_patch("total >= 50")}),
        "wrong call": ("verify", {"patch": make_patch("total >= 50"), "base": "HEAD"}),
    }
    tools, results = {}, {}
    async with Client(server, mode="legacy") as client:
        for tool in (await client.list_tools()).tools:
            tools[tool.name] = {"input": simplify_schema(tool.input_schema), "reads": tool.annotations.read_only_hint}
        for case, (name, given) in calls.items():
            result = await client.call_tool(name, given)
            form = {"is error": result.is_error, "content": result.content[0].type}
            results[case] = form | describe_result(result.structured_content)
    assert_only_grew("mcp", {"tools": tools, "results": results})
