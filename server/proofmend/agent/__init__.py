"""The agent loop: it calls a model and runs the model's tool calls. It knows nothing of files or tests."""
