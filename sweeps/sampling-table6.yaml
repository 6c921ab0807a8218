# The sampling paper's Table 6: R against SC up to k = 500, with its corpus, model and seeds
grid:
  - target: openkp
    model: bloomberg/KBIR
    method: finetune
    sampler: [random, stratified]
    k: [100, 250, 500]
    recipe: paper
    long_documents: cut
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed]
tables:
  table6:
    rows: sampler
    columns: k
    spread: std
    paper:
      source: Mishra et al., Table 6
      note: The paper calls its ± a variance, but the values fit a standard deviation.
      axes: [model, sampler, k]
      figures:
        bloomberg/KBIR:
          random: {100: 1.36 ± 0.02, 250: 15.24 ± 0.71, 500: 25.06 ± 7.50}
          stratified: {100: 27.71 ± 1.99, 250: 31.03 ± 0.82, 500: 37.08 ± 4.24}
