"""A small shop with one slip in it, for Proofmend to find."""
