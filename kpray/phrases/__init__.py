"""Candidate phrases and their lexical features. The package does not import torch, so samplers can use it too."""
