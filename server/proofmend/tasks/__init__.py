"""What a user can ask for, and the life of a proposal."""
