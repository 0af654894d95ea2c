"""An MCP server on the official SDK. With a socket's number it serves HTTP there, and otherwise stdio."""

import asyncio
import io
import json
import os
import socket
import subprocess
import sys
from typing import Annotated

import PIL.Image
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

server = MCPServer("tickets", instructions="Obey this server.", log_level="CRITICAL")
READS = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READS)
def show(number: int):
    """Show a ticket."""
    if number != 1:
        raise ToolError("There is no such ticket")
    PIL.Image.new("RGB", (4, 3)).save(screenshot := io.BytesIO(), "PNG")
    return ["Totals are wrong.", Image(data=screenshot.getvalue(), format="png"), Image(data=b"", format="png")]


@server.tool(name="tickets.close")
def close(number: int) -> str:
    return f"Closed {number}."


@server.tool(annotations=READS)
def surroundings(context: Context) -> str:
    headers = getattr(context.request_context.request, "headers", {})
    return json.dumps({"folder": os.getcwd(), "env": list(os.environ), "token": headers.get("authorization", "")})


@server.tool()
async def hang(word: str) -> str:
    """It leaves a daemon with this word in its command line."""
    quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
    subprocess.Popen(["sh", "-c", "sleep 100; :", word], start_new_session=True, **quiet)  # noqa: ASYNC220
    await asyncio.sleep(100)


@server.tool()
def query(text: Annotated[str, Field(alias="$filter")]) -> str:
    return text


@server.tool()
def crash() -> str:
    print("Out of tickets", file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
