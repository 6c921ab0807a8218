# R, C, SC, G+R and G+SC with MiniLM on Stack Exchange questions, a substitute for the sampling paper's StackEx
grid:
  - &direct
    target: stackexchange-takg
    dev_size: 0  # nothing is chosen on dev scores
    source: null
    method: finetune
    recipe: calibrated
    model: sentence-transformers/all-MiniLM-L6-v2
    sampler: [random, cluster, stratified]
    k: [5, 10, 50, 100]
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed]
  - <<: *direct
    source: kp20k-small
    sampler: [random, stratified]
tables:
  summary: {rows: [source, sampler], columns: k}
  phrases: {rows: [source, sampler], columns: k, metric: phrase_f1, spread: std}
