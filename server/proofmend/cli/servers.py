"""The commands that start a server on stdio: `serve`, `mcp` and `acp`. Each imports only what its own server needs."""

import gc
from argparse import Namespace
from importlib.util import find_spec

from proofmend.core.errors import SetupError, how_to_install


def run_serve(arguments: Namespace) -> int:
    # Importing lsprotocol leaves 9 MB of garbage, which collections of only the youngest objects are enough to find.
    gc.set_threshold(2000, 10**6)
    from proofmend.lsp.server import serve

    return serve()


def run_mcp(arguments: Namespace) -> int:
    from proofmend.cli.inputs import root_of, settings_of

    root, overrides = root_of(arguments.repo), settings_of(arguments)
    if not find_spec("mcp"):
        raise SetupError("missing-extra", "The MCP server needs the optional extra `mcp`.", how_to_install("mcp"))
    from proofmend.mcp.server import serve

    return serve(root, overrides)


def run_acp(arguments: Namespace) -> int:
    from proofmend.cli.inputs import root_of, settings_of

    root, overrides = root_of(arguments.repo) if arguments.repo else None, settings_of(arguments)
    from proofmend.acp.server import serve

    return serve(root, overrides)
