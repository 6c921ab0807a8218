"""The settings, training utilities, inference path and decoding algorithms that several methods share."""
