# The sampling paper's Table 3: R, C, SC, G+R, G+SC and MANNER, with its corpora, models and seeds
grid:
  - &direct
    target: [openkp, stackex]
    model: [bloomberg/KBIR, FacebookAI/roberta-base]
    method: finetune
    source: null
    sampler: [random, cluster, stratified]
    k: [5, 10, 50, 100]
    recipe: paper
    long_documents: cut
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed]
  - {<<: *direct, source: oagkx, sampler: [random, stratified]}
  - {<<: *direct, method: manner, source: [null, oagkx], sampler: random}
tables:
  table3-openkp: &table
    where: {target: openkp}
    rows: [source, method, sampler]
    columns: [model, k]
    spread: std
    baseline: {method: finetune, sampler: random}
    paper:
      source: Mishra et al., Table 3
      note: The paper calls its ± a variance, but the values fit a standard deviation.
      axes: [target, model, method, source, sampler, k]
      figures:
        openkp:
          bloomberg/KBIR:
            manner:
              none: {random: {5: 1.27 ± 0.49, 10: 5.56 ± 3.15, 50: 16.63 ± 1.22, 100: 19.35 ± 1.98}}
              oagkx: {random: {5: 2.92 ± 0.90, 10: 5.01 ± 4.38, 50: 11.48 ± 2.04, 100: 16.81 ± 0.57}}
            finetune:
              none:
                random: {5: 0.03 ± 0.01, 10: 0.80 ± 0.05, 50: 1.38 ± 0.01, 100: 1.36 ± 0.02}
                cluster: {5: 0.00 ± 0.00, 10: 0.00 ± 0.00, 50: 4.13 ± 6.31, 100: 13.60 ± 9.13}
                stratified: {5: 0.65 ± 0.74, 10: 0.40 ± 0.62, 50: 19.19 ± 3.73, 100: 27.71 ± 1.99}
              oagkx:
                random: {5: 2.49 ± 2.75, 10: 11.91 ± 7.82, 50: 29.35 ± 2.62, 100: 31.65 ± 1.64}
                stratified: {5: 8.01 ± 4.63, 10: 16.78 ± 0.88, 50: 31.95 ± 1.29, 100: 33.78 ± 0.81}
          FacebookAI/roberta-base:
            manner:
              none: {random: {5: 1.59 ± 0.58, 10: 2.87 ± 2.39, 50: 15.33 ± 2.29, 100: 17.33 ± 1.91}}
              oagkx: {random: {5: 1.02 ± 0.89, 10: 1.48 ± 2.55, 50: 11.80 ± 0.67, 100: 14.74 ± 0.66}}
            finetune:
              none:
                random: {5: 0.33 ± 0.28, 10: 1.14 ± 0.24, 50: 6.34 ± 5.65, 100: 7.80 ± 7.28}
                cluster: {5: 0.92 ± 0.66, 10: 1.24 ± 0.78, 50: 10.43 ± 4.93, 100: 19.73 ± 1.01}
                stratified: {5: 0.13 ± 0.25, 10: 0.00 ± 0.01, 50: 24.96 ± 3.77, 100: 27.78 ± 3.94}
              oagkx:
                random: {5: 1.46 ± 0.29, 10: 6.13 ± 1.97, 50: 27.24 ± 1.07, 100: 27.89 ± 1.62}
                stratified: {5: 8.42 ± 0.72, 10: 16.75 ± 0.96, 50: 29.58 ± 0.76, 100: 30.96 ± 0.93}
        stackex:
          bloomberg/KBIR:
            manner:
              none: {random: {5: 2.05 ± 0.57, 10: 1.34 ± 0.26, 50: 12.42 ± 2.42, 100: 17.10 ± 3.71}}
              oagkx: {random: {5: 3.92 ± 0.92, 10: 1.24 ± 0.42, 50: 4.18 ± 3.79, 100: 15.94 ± 1.39}}
            finetune:
              none:
                random: {5: 0.00 ± 0.00, 10: 0.64 ± 0.09, 50: 10.11 ± 8.88, 100: 2.47 ± 0.00}
                cluster: {5: 0.00 ± 0.00, 10: 0.00 ± 0.00, 50: 4.64 ± 1.03, 100: 14.96 ± 9.09}
                stratified: {5: 0.32 ± 0.60, 10: 0.18 ± 0.36, 50: 33.96 ± 2.42, 100: 37.67 ± 0.85}
              oagkx:
                random: {5: 9.93 ± 9.96, 10: 23.98 ± 11.85, 50: 34.97 ± 1.82, 100: 40.59 ± 1.04}
                stratified: {5: 14.08 ± 5.79, 10: 19.47 ± 1.68, 50: 38.46 ± 0.71, 100: 42.11 ± 0.92}
          FacebookAI/roberta-base:
            manner:
              none: {random: {5: 2.72 ± 0.55, 10: 0.24 ± 0.20, 50: 0.01 ± 0.01, 100: 4.67 ± 6.29}}
              oagkx: {random: {5: 3.25 ± 2.28, 10: 1.10 ± 0.95, 50: 7.13 ± 0.58, 100: 9.23 ± 6.27}}
            finetune:
              none:
                random: {5: 0.00 ± 0.00, 10: 0.00 ± 0.00, 50: 14.41 ± 9.09, 100: 29.91 ± 2.01}
                cluster: {5: 0.00 ± 0.00, 10: 0.00 ± 0.00, 50: 6.84 ± 4.46, 100: 16.09 ± 5.24}
                stratified: {5: 0.12 ± 0.14, 10: 0.01 ± 0.02, 50: 32.28 ± 1.60, 100: 35.54 ± 2.13}
              oagkx:
                random: {5: 3.47 ± 1.42, 10: 15.52 ± 1.74, 50: 33.15 ± 1.32, 100: 39.51 ± 0.53}
                stratified: {5: 12.91 ± 8.16, 10: 20.53 ± 2.19, 50: 36.63 ± 1.31, 100: 39.06 ± 1.51}
  table3-stackex: {<<: *table, where: {target: stackex}}
