"""The files of an output directory: trial records, sweep manifests, locks, and the mirror of an S3 prefix."""
