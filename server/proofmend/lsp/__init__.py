"""The language server, which is the front end for editors. Only this package imports pygls and lsprotocol."""
