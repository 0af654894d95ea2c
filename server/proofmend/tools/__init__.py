"""The tools that the model can call. A tool's name, docstring and parameters are its prompt."""
