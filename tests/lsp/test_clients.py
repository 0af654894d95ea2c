"""The clients repeat some of the server's names. These keep them the same, with no editor."""

import json
import re
import runpy
from importlib.metadata import version
from pathlib import Path

import pytest

from proofmend.core import events
from proofmend.core.providers import PROVIDERS
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.lsp import protocol
from proofmend.lsp.command_names import CommandName
from proofmend.lsp.event_encoding import SHOWN, encode_event

TOP = Path(__file__).parents[2]
MANIFEST = json.loads((TOP / "vscode-client/package.json").read_bytes())
OFFERED = MANIFEST["contributes"]["configuration"]["properties"]
SERVERS = {name.removeprefix("proofmend.") for name in CommandName}


def found(pattern, *globs):
    texts = (file.read_text("utf-8") for glob in globs for file in sorted(TOP.glob(glob)))
    return re.findall(pattern, "\n".join(texts), re.MULTILINE | re.DOTALL)


def constraints(schema):
    """What VS Code's form of a setting and pydantic's must agree on. To VS Code, the empty string is "not set"."""
    schema = {**schema, **schema.get("anyOf", [{}])[0]}
    if schema["type"] == "integer" and "exclusiveMinimum" in schema:
        schema["minimum"] = schema.pop("exclusiveMinimum") + 1
    limits = {key: schema.get(key) for key in ("type", "items", "minimum", "exclusiveMinimum")}
    limits["enum"] = [choice for choice in schema.get("enum", ()) if choice != ""]
    return {**limits, "default": schema.get("default") or None}


def test_vs_code_offers_every_setting_as_the_server_has_it():
    schema = Settings.model_json_schema()
    offered = {name.removeprefix("proofmend."): setting for name, setting in OFFERED.items()}
    del offered["serverPath"]
    for ours, theirs in (
        (offered, schema["properties"]),
        (offered["mcpServers"]["additionalProperties"]["properties"], schema["$defs"]["McpServer"]["properties"]),
    ):
        assert {name: constraints(each) for name, each in ours.items()} == {
            name: constraints(each) for name, each in theirs.items()
        }


def test_a_workspace_chooses_no_setting_until_it_is_trusted_and_never_what_is_run_outside_the_sandbox():
    restricted = MANIFEST["capabilities"]["untrustedWorkspaces"]["restrictedConfigurations"]
    users_own = {name for name, setting in OFFERED.items() if setting["scope"] == "machine"}
    assert users_own == {"proofmend.serverPath", "proofmend.embeddingModel", "proofmend.mcpServers"}
    assert set(restricted) == OFFERED.keys() - users_own


def test_vs_codes_commands_are_all_declared_and_registered():
    (table,) = found(r"const commands: .*?^  \};", "vscode-client/src/extension.ts")
    registered = set(re.findall(r"(?m)^    (\w+):", table))
    declared = {each["command"].removeprefix("proofmend.ui.") for each in MANIFEST["contributes"]["commands"]}
    assert registered == declared | {"decide"}  # only lenses call that
    assert set(found(r"proofmend\.ui\.(\w+)", "vscode-client/package.json", "vscode-client/src/**/*.ts")) == registered


def test_vs_code_can_store_the_key_of_every_hosted_provider():
    rows = found(r'name: "(\w+)",\s+key: "(\w+)",\s+(?:address: "(\w+)")?', "vscode-client/src/keys.ts")
    # These two sign in with their cloud's own tools, and need an extra that the extension does not install.
    hosted = [each for each in PROVIDERS.values() if not each.is_local and each.name not in ("bedrock", "vertex")]
    assert {name: key for name, key, _ in rows} == {p.name: p.key_variables[0] for p in hosted if p.key_variables}
    addresses = {name: address for name, _, address in rows if address}
    assert addresses == {name: PROVIDERS[name].address_variable for name in ("azure", "responses")}


def test_the_clients_call_every_command_of_the_server_and_no_other():
    in_vs_code = found(r'\b(?:onCode|onFolder|execute)\("(\w+)"', "vscode-client/src/*.ts")
    (answers,) = found(r"type DifferenceAnswer = (.*?);", "vscode-client/src/protocol.ts")
    # Two come only as the server's own lenses and actions, and it accepts through `proofmend/review`.
    assert {*in_vs_code, *re.findall(r"\w+", answers)} == SERVERS - {"runTests", "fixDiagnostic", "acceptProposal"}
    (subcommands,) = found(r"\A.*", "nvim-client/lua/proofmend/subcommands.lua")
    in_neovim = re.findall(r'(?:\b(?:on_\w+|answer_with)\(|\.execute\([\w.]+, |"fixTest" or )"(\w+)"', subcommands)
    assert set(in_neovim) == SERVERS


def test_neovims_subcommands_all_have_help_and_mappings():
    (table,) = found(r"^local SUBCOMMANDS = .*?^\}", "nvim-client/lua/proofmend/subcommands.lua")
    names = set(re.findall(r'(?m)^  (?:\[")?([\w-]+)(?:"\])? =', table))
    assert set(found(r"^:\S*Proofmend ([\w-]+)", "nvim-client/doc/proofmend.txt")) == names
    (mapped,) = found(r"mapped = \[\[(.*?)\]\]", "nvim-client/plugin/proofmend.lua")
    assert set(mapped.split()) == names - {"mode", "trust", "restart"}


@pytest.mark.parametrize(
    ("file", "pattern", "expected"),
    [
        ("vscode-client/package.json", r'^  "version": "(.*?)"', {version("proofmend")}),
        ("nvim-client/lua/proofmend/protocol.lua", r"VERSION = (\d+)", {str(protocol.VERSION)}),
        (
            "nvim-client/lua/proofmend/conversation/events.lua",
            r"^function on\.(\w+)",
            {kind.__name__ for kind in SHOWN},
        ),
    ],
)
def test_the_clients_speak_the_servers_protocol(file, pattern, expected):
    assert set(found(pattern, file)) == expected


def test_the_typescript_types_are_those_that_the_servers_would_generate():
    generator = runpy.run_path(str(TOP / "vscode-client/generate_protocol.py"))
    assert generator["OUTPUT"].read_text("utf-8") == generator["generate"](), "Run vscode-client/generate_protocol.py."


def test_neovim_names_only_requests_and_events_that_the_server_has():
    assert set(found(r'"(proofmend/\w+)"', "nvim-client/lua/**/*.lua")) <= {
        *protocol.REQUESTS,
        protocol.EVENT,
        protocol.SAVE,
    }
    reactions = found(r"^(?:function )?on\.(\w+)", "nvim-client/lua/proofmend/reactions.lua")
    assert set(reactions) <= {kind.__name__ for kind in SHOWN}


def test_an_event_is_sent_with_the_fields_that_are_shown_whatever_its_text():
    def sent(event):
        encoded = encode_event(event, Usage())
        return encoded and json.loads(json.dumps(encoded.model_dump(exclude_unset=True)))

    todos = events.TodosUpdated((events.Todo("Read it."),))
    assert sent(todos) == {"type": "TodosUpdated", "todos": [{"text": "Read it.", "status": "todo"}]}
    assert sent(events.Step("Not UTF-8: \udcff", is_model_call=True)) == {"type": "Step", "text": "Not UTF-8: \udcff"}
    assert sent(events.Finished())["verdict"] is None
    assert sent(protocol.TurnEnded({"diff": "\udcff"}))["outcome"] == {"diff": "\udcff"}
    assert sent(events.PytestStarted("pytest")) is None
