"""Tools that are not ours: skills, plug-ins and MCP servers."""
