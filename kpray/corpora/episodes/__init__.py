"""N-way K-shot episodes: reading released files, building type splits, and sampling."""
