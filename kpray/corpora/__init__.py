"""Documents, the readers of their file formats, and the catalog of public corpora."""
