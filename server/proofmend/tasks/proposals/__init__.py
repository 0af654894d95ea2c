"""A proposal's life: it is made and annotated, then accepted, rejected or undone."""
