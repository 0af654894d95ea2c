"""What the user chooses in the editor: the mode, the model, and the editor's own MCP servers."""

import re
from collections.abc import Sequence

from acp import schema

from proofmend.core.errors import SetupError
from proofmend.core.events import Mode
from proofmend.core.settings import Settings
from proofmend.core.text import escape_controls
from proofmend.session_api.chat_commands import ChatCommand

MODES: dict[str, Mode] = {"edit": "edit", "plan": "plan", "ask": "ask"}
NO_MODEL = "none"
McpServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio
ConfigOption = schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean


def parse_mode(name: str) -> Mode:
    if name not in MODES:
        raise SetupError("bad-arguments", f"There is no mode {name}.", f"The modes are {', '.join(MODES)}.")
    return MODES[name]


def describe_modes(current: Mode) -> schema.SessionModeState:
    modes = [
        schema.SessionMode(id=name, name=name.title(), description=ChatCommand(f"/{name}").description)
        for name in MODES
    ]
    return schema.SessionModeState(current_mode_id=current, available_modes=modes)


def describe_options(mode: Mode, model: str | None, models: Sequence[str]) -> list[ConfigOption]:
    """Return the mode and the model as config options, which newer clients show in place of the modes."""
    modes = [
        schema.SessionConfigSelectOption(value=each.id, name=each.name, description=each.description)
        for each in describe_modes(mode).available_modes
    ]
    names = dict.fromkeys([model or NO_MODEL, *models, NO_MODEL])
    choices = [
        schema.SessionConfigSelectOption(value=name, name="No model" if name == NO_MODEL else escape_controls(name))
        for name in names
    ]
    return [
        schema.SessionConfigOptionSelect(id="mode", name="Mode", category="mode", current_value=mode, options=modes),
        schema.SessionConfigOptionSelect(
            id="model", name="Model", category="model", current_value=model or NO_MODEL, options=choices
        ),
    ]


def read_mcp_servers(servers: Sequence[McpServer]) -> tuple[Settings, list[str]]:
    """Return the editor's MCP servers as the `mcpServers` setting, and a notice for each that cannot be used."""
    settings, notices = Settings(), []
    for server in servers:
        name = re.sub(r"[^A-Za-z0-9-]+", "_", server.name)[:32].strip("_")
        try:
            if name in settings.mcp_servers:
                raise SetupError("bad-setting", "Another one has the same name.")
            settings = settings.overlaid(Settings.parse({"mcpServers": {name: _to_setting(server)}}))
        except SetupError as error:
            notices.append(f"The editor's MCP server {server.name} is not used. {error}")
    return settings, notices


def _to_setting(server: McpServer) -> dict[str, object]:
    if isinstance(server, schema.McpServerStdio):
        return {"command": server.command, "args": server.args, "env": {each.name: each.value for each in server.env}}
    if isinstance(server, schema.HttpMcpServer):
        return {"url": server.url, "headers": {each.name: each.value for each in server.headers}}
    raise SetupError("bad-setting", "Proofmend supports only stdio and streamable HTTP.")
