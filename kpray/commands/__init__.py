"""One module per command. This is the only layer that connects sweeps, Ray, storage and reporting."""
