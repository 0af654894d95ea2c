"""The values that pass between a front end and a `Session`. All of them can be serialised, and none runs anything."""
