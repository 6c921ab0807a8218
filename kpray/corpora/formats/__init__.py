"""One reader per file format. Each yields `Row` objects, whose cells `kpray.corpora.records` interprets."""
