"""The Python API: one function per command. Results are DataFrames, and invalid input raises `InputError`."""

# ruff: noqa: F401
from kpray.api.extractors import export, extract, inspect, load, pick, predict, score, train
from kpray.api.management import download, remove, show, status
from kpray.api.sweeps import analyze, list, plan, run, table
