"""Running pytest on a draft, and what such a run showed."""
