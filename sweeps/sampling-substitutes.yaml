# The sampling paper's Tables 2 to 6 on substitutes that fit a CPU: MiniLM, Stack Exchange questions and 3,000 abstracts
grid:
  - &direct
    target: stackexchange-takg
    test: null
    dev_size: 0  # nothing is chosen on dev scores
    source: null
    method: finetune
    recipe: calibrated
    model: sentence-transformers/all-MiniLM-L6-v2
    sampler: [random, cluster, stratified]
    k: [5, 10, 50, 100]
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
    zip: [data_seed, kmeans_seed]
  - {<<: *direct, source: kp20k-small, sampler: [random, stratified, stratified-jaccard, stratified-cosine]}
  - {<<: *direct, method: manner, source: [null, kp20k-small], sampler: random, zip: [data_seed, model_seed]}
  - {<<: *direct, method: [zero-shot, patternrank]}
  - {<<: *direct, method: full-finetune, model_seed: 53}
  - {<<: *direct, source: kp20k-small, sampler: stratified, test: kp20k-small, model_seed: 53}
  - {<<: *direct, method: full-finetune, model_seed: 53, target: kp20k-small, test: kp20k-small}
  - {<<: *direct, sampler: [random, stratified], k: [250, 500]}
tables:
  table2:
    where: {test: null, method: [zero-shot, patternrank, full-finetune]}
    rows: [method, model]
    spread: std
    caption: &substitutes On substitutes for the paper's corpora and models, so not comparable with its figures.
  table3:
    where: {test: null, method: [finetune, manner], sampler: [random, cluster, stratified], k: [5, 10, 50, 100]}
    rows: [source, method, sampler]
    columns: k
    spread: std
    baseline: {method: finetune, sampler: random}
    caption: *substitutes
  table4:
    where:
      test: null
      method: finetune
      source: kp20k-small
      sampler: [stratified, stratified-jaccard, stratified-cosine]
    rows: sampler
    columns: k
    spread: std
    caption: On substitutes for the paper's corpora and models. SC-LLM is left out, since no language model was called.
  table5: {where: {test: kp20k-small}, rows: [method, target], columns: k, spread: std, caption: *substitutes}
  table6:
    where: {method: finetune, source: null, sampler: [random, stratified], k: [100, 250, 500]}
    rows: sampler
    columns: k
    spread: std
    caption: *substitutes
