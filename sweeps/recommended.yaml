# The blend beside its two parts and the sampling paper's best recipe, on the same test documents
grid:
  - target: [stackexchange-cooking, stackexchange-takg, inspec]
    dev_size: 0  # nothing is chosen on dev scores
    method: [blend, ranker, finetune]
    recipe: calibrated
    model: sentence-transformers/all-MiniLM-L6-v2
    sampler: coverage
    k: [5, 10, 20, 50, 100]
    data_seed: [1, 2, 3, 4]
  - target: [stackexchange-cooking, stackexchange-takg]
    dev_size: 0  # so it uses k labels too, and runs all epochs
    method: finetune
    recipe: paper
    model: FacebookAI/roberta-base
    source: kp20k-small
    sampler: stratified
    k: [5, 10]
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed]
tables:
  summary: {where: {sampler: coverage}, rows: [target, method], columns: k, spread: std}
  paper-recipe:
    where: {target: [stackexchange-cooking, stackexchange-takg], method: [blend, finetune], recipe: paper, k: [5, 10]}
    rows: [target, method]
    columns: k
    spread: std
