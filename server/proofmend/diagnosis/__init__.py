"""From a failing run to causes, ranked suspects and the brief."""
