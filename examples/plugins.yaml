# A plug-in sampler and a plug-in method, compared with two built-in samplers.
plugins:
  k-medoids: k_medoids.py
  gazetteer: gazetteer.py
grid:
  - target: demo
    method: gazetteer
    min_count: [1, 2]
    sampler: [random, stratified, k-medoids]
    represented: 100
    k: [5, 20]
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
tables:
  summary: {rows: sampler, columns: k, select: min_count}
