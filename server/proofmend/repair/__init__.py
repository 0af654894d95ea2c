"""The model-free search for everyday slips."""
