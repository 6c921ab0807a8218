"""Shared code of the methods that score complete spans on a frozen encoder."""
