# FEW-TK's Table 8: NNShot's type errors, from the same trials as Tables 5 and 6
grid:
  - target: fewtk
    split: [intra, inter]
    ways: 3
    shots: 1
    model: [google-bert/bert-base-uncased, allenai/scibert_scivocab_uncased]
    method: nnshot
    recipe: paper
    model_seed: [1, 2, 3]
tables:
  table8:
    rows: model
    columns: split
    metric: [within_rate, outer_rate]
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 8
      note: The paper names no split, so its figures stand under both.
      axes: [model]
      figures:
        google-bert/bert-base-uncased: [0.47, 0.95]
        allenai/scibert_scivocab_uncased: [0.58, 1.72]
