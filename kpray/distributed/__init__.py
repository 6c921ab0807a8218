"""Execution on Ray. This is the only package that imports Ray, and `ray_compat` holds every private Ray API."""
