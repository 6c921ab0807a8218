"""A sweep's directory of results, `OUT/NAME`: its manifest, its owner, its freshness and its excerpts."""
