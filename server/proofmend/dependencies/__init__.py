"""Adding packages to a project, and installing them for the shadow only."""
