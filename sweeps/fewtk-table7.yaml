# FEW-TK's Table 7: NNShot's span errors, from the same trials as Tables 5 and 6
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
  table7:
    rows: model
    columns: split
    metric: [fp_rate, fn_rate]
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 7
      axes: [model, split]
      figures:
        google-bert/bert-base-uncased: {intra: [4.50, 5.38], inter: [2.72, 4.20]}
        allenai/scibert_scivocab_uncased: {intra: [3.20, 6.58], inter: [2.74, 5.23]}
