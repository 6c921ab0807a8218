# The sampling paper's Table 4 with its ChatGPT row. It sends 15 OpenKP documents per KMeans seed to OpenAI
grid:
  - target: openkp
    model: bloomberg/KBIR
    method: finetune
    source: oagkx
    sampler: [stratified, stratified-jaccard, stratified-cosine, stratified-llm]
    llm_endpoint: https://api.openai.com/v1
    llm_model: gpt-6-luna  # the paper names no version, and OpenAI has retired the models of its time
    k: [5, 10, 50, 100]
    recipe: paper
    long_documents: cut
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed]
tables:
  table4:
    rows: sampler
    columns: k
    spread: std
    paper:
      source: Mishra et al., Table 4
      note: The paper calls its ± a variance, but the values fit a standard deviation. Its ChatGPT row used an earlier model.
      axes: [model, sampler, k]
      figures:
        bloomberg/KBIR:
          stratified: {5: 8.01 ± 4.63, 10: 16.78 ± 0.88, 50: 31.95 ± 1.29, 100: 33.78 ± 0.81}
          stratified-jaccard: {5: 2.05 ± 1.46, 10: 12.69 ± 1.64, 50: 26.19 ± 0.82, 100: 31.03 ± 1.06}
          stratified-cosine: {5: 0.28 ± 0.37, 10: 7.90 ± 2.29, 50: 26.45 ± 1.72, 100: 30.05 ± 0.87}
          stratified-llm: {5: 3.25 ± 2.30, 10: 3.78 ± 1.08, 50: 20.74 ± 4.10, 100: 20.74 ± 3.68}
