"""Significance tests of a table's rows against its baseline row, on the scores of their seeds."""
