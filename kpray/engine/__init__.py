"""Tokenization, batching, mixed precision and the training loop. It needs torch and transformers, but not Ray."""
