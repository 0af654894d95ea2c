"""A model at work on a draft: its prompt, its sub-agents, and what is checked as it goes."""
