"""Tools that come from outside Proofmend: skills, plug-ins and MCP servers."""
