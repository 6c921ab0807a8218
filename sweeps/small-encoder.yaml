# The cost in F1 of the default method's smaller encoder
grid:
  - target: [inspec, stackexchange-cooking]
    dev_size: 0  # nothing is chosen on dev scores
    method: span-ranker
    model: [FacebookAI/xlm-roberta-base, sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2]
    sampler: random
    k: [5, 50]
    data_seed: [1, 2, 3, 4]
tables:
  summary: {rows: [target, model], columns: k, spread: std}
