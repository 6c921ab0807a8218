# The recommended method's seconds per trial at small k. Random picks, so that nothing is embedded
grid:
  - target: [stackexchange-cooking, stackexchange-takg]
    dev_size: 0
    method: blend
    model: sentence-transformers/all-MiniLM-L6-v2
    sampler: random
    k: [5, 10]
    data_seed: [1, 2, 3, 4]
