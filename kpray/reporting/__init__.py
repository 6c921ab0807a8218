"""Turns a sweep's results into tables (CSV, LaTeX, Markdown, terminal), plots and the HTML report.

`results.SweepResults` holds one `TrialSummary` per trial. A table is built from it and a `spec.TableSpec`:

1. `layout` assigns the trials to cells.
2. `selection` picks each cell's configuration on dev scores, if the spec has `select`.
3. `aggregation` averages over seeds, which gives a `table.Table`.
4. `significance` tests the rows against the baseline row, if the spec has `baseline`.
5. `render` formats the table, and `writing` saves the files.

This package reads no corpus, model or store. Its caller builds the summaries from the manifest and the records.
"""
