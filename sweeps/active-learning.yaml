# Active learning beside random sampling, and beside `coverage`, which is its first round and the default of `pick`.
# The table `dev` decides that default.
grid:
  - target: [stackexchange-cooking, inspec, csl]
    pool_size: 2000
    dev_size: 200
    test_size: 300
    method: span-ranker
    sampler: [random, coverage, active]
    k: [20, 40, 50, 80, 100]
    data_seed: [1, 2, 3, 4]
tables:
  summary: {rows: [target, sampler], columns: k, spread: std, figure: lines}
  dev: {split: dev, rows: [target, sampler], columns: k, spread: std}
