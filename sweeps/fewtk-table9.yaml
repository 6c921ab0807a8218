# FEW-TK's Table 9: supervised taggers of spans without types, with the paper's settings
grid:
  - target: [scierc, fewtk]
    labels: span
    method: tagger
    recipe: paper
    model: [SpanBERT/spanbert-base-cased, allenai/scibert_scivocab_uncased]
    model_seed: [1, 2, 3]
tables:
  table9:
    rows: model
    columns: target
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 9
      axes: [model, target]
      figures:
        SpanBERT/spanbert-base-cased: {scierc: 78.77, fewtk: 67.35}
        allenai/scibert_scivocab_uncased: {scierc: 78.44, fewtk: 69.15}
