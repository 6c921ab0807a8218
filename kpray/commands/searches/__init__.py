"""Hyperparameter searches: finding them in a sweep, deciding their next step, and turning that into jobs."""
