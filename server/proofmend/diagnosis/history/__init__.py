"""What the repository's history says about a failure: recent commits on its suspects, and the one that broke it."""
