"""Parsing of a sweep file into a `SweepSpec`, and expansion of its grid into trial configurations."""
