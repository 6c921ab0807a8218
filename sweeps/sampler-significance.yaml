# SC against R with enough seeds for a significance test
grid:
  - target: stackexchange-takg
    dev_size: 0  # nothing is chosen on dev scores
    test_size: 200
    method: finetune
    recipe: calibrated
    model: sentence-transformers/all-MiniLM-L6-v2
    sampler: [random, stratified]
    k: 10
    data_seed: &seeds [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    kmeans_seed: *seeds
    model_seed: *seeds
    zip: [data_seed, kmeans_seed, model_seed]
tables:
  summary: {rows: sampler, columns: k, spread: std, baseline: {sampler: random}}
