# The default method with no target labels, by the ranked metrics of published work
grid:
  - {target: inspec-ranked, dev_size: 0, method: span-zero-shot}
tables:
  summary:
    rows: method
    metric: [f1@5, f1@10, f1@15]
    paper:
      source: Attention-Seeker's notebook
      note: Attention-Seeker uses no labels of any corpus, and its own copy of Inspec.
      axes: [target]
      figures: {inspec-ranked: [35.49, 40.14, 39.22]}
