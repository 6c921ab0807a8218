# The ranker on three corpora, with random picks and with the coverage sampler
grid:
  - target: [stackexchange-cooking, stackexchange-takg, inspec]
    dev_size: 0  # nothing is chosen on dev scores
    method: ranker
    sampler: [random, coverage]
    k: [5, 10, 100]
    data_seed: [1, 2, 3, 4]
tables:
  summary: {rows: [target, sampler], columns: k, spread: std}
