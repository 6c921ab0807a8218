# Direct and gradual training on the model-written demo corpus, in about a minute
grid:
  - target: demo
    source: [null, demo-abstracts]
    method: finetune
    recipe: calibrated
    model: sentence-transformers/all-MiniLM-L6-v2
    sampler: [random, stratified]
    k: 10
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed, model_seed]
