"""Users' samplers and methods: Python files outside the package, which are sent to workers as source text."""
