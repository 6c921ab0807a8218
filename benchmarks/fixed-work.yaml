# The fixed work of the sweep benchmark. baseline.py states the same for the other stacks.
grid:
  - &minilm
    target: stackexchange-cooking
    pool_size: 2000
    dev_size: 0
    test_size: 300
    max_length: 256
    long_documents: cut
    method: finetune
    recipe: paper
    epochs: 10
    early_stopping: false
    model: sentence-transformers/all-MiniLM-L6-v2
    source: null
    sampler: random
    k: [10, 50]
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed, model_seed]
  - {<<: *minilm, source: kp20k-small, sampler: stratified, k: 10}
  - {<<: *minilm, model: FacebookAI/roberta-base, sampler: stratified, k: 10, data_seed: 42, kmeans_seed: 27, model_seed: 53}
tables:
  loss: {metric: loss, decimals: 4}
