# The default method on five corpora, beside the blend and the ranker on long news articles
grid:
  - &default
    target: [inspec, csl, stackexchange-cooking, stackexchange-takg, duc]
    dev_size: 0  # nothing is chosen on dev scores
    method: span-ranker
    sampler: random
    k: [5, 50]
    data_seed: [1, 2, 3, 4]
  - {<<: *default, target: duc, method: ranker}
  - {<<: *default, target: duc, method: blend, recipe: calibrated}
tables:
  summary: {rows: [target, method], columns: k, spread: std}
