"""The editor front end: the only importer of pygls and lsprotocol."""
