"""Shared code of the methods that tag an episode's queries by comparing them with its support."""
