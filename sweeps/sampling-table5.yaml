# The sampling paper's Table 5: G+SC scored on KP20k, beside full fine-tuning on it
grid:
  - target: [openkp, stackex]
    test: [null, kp20k]  # one training serves both, and the first is Table 3's trial
    model: [bloomberg/KBIR, FacebookAI/roberta-base]
    method: finetune
    source: oagkx
    sampler: stratified
    k: [5, 10, 50, 100]
    recipe: paper
    long_documents: cut
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed]
  - target: kp20k
    test: kp20k
    model: [bloomberg/KBIR, FacebookAI/roberta-base]
    method: full-finetune
    recipe: paper
    long_documents: cut
    model_seed: [53, 80]
tables:
  table5:
    where: {test: kp20k}
    rows: [model, method, target]
    columns: k
    spread: std
    paper:
      source: Mishra et al., Table 5
      note: The paper calls its ± a variance, but the values fit a standard deviation.
      axes: [model, target, k]
      figures:
        bloomberg/KBIR:
          openkp: {5: 6.39 ± 0.55, 10: 11.19 ± 8.75, 50: 24.33 ± 6.16, 100: 25.87 ± 1.55}
          stackex: {5: 4.54 ± 2.18, 10: 7.53 ± 4.89, 50: 22.40 ± 5.35, 100: 23.23 ± 2.17}
          kp20k: {"-": 33.57}
        FacebookAI/roberta-base:
          openkp: {5: 3.85 ± 2.37, 10: 13.14 ± 2.81, 50: 23.75 ± 0.58, 100: 24.05 ± 1.21}
          stackex: {5: 5.49 ± 11.42, 10: 8.71 ± 4.87, 50: 20.69 ± 8.32, 100: 20.33 ± 9.72}
          kp20k: {"-": 33.45}
