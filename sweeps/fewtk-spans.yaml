# kpray's own methods on FEW-TK, beside the paper's best figures
grid:
  - target: fewtk
    split: [intra, inter]
    ways: [5, 3]
    shots: 1
    train_ways: 3  # one training serves both
    dev_episodes: 40
    model: google-bert/bert-base-uncased
    method: span-match
    type_names: [true, false]
    model_seed: [1, 2, 3]
  - {target: fewtk, method: span-tagger, model: google-bert/bert-base-uncased, model_seed: [1, 2, 3]}
tables:
  episodes:
    where: {method: span-match, type_names: true}
    rows: split
    columns: ways
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Tables 5 and 6
      note: The paper's figure is its best, of any method and encoder.
      metric: f1
      axes: [split, ways]
      figures: {intra: {5: 35.95, 3: 39.11}, inter: {5: 46.95, 3: 51.05}}
  type-names:
    where: {method: span-match}
    rows: [type_names, split]
    columns: ways
    metric: [f1, f1_unseen]
    spread: std
  supervised:
    where: {method: span-tagger}
    rows: method
    metric: [precision, recall, f1]
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 4
      note: The paper's figure is its best, with SciBERT.
      metric: f1
      axes: [target]
      figures: {fewtk: 48.91}
