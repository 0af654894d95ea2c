collect_ignore = ["format_1_shop"]  # Its tests belong to a stored project, and one of them fails on purpose.
