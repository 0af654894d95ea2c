"""A conversation: its stored events, the state that follows from them, and the list of past ones."""
