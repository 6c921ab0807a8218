# FEW-TK's Table 4 and Figures 1 and 2: supervised taggers, with the paper's settings
grid:
  - target: [scierc, fewtk]
    method: tagger
    recipe: paper
    model: [google-bert/bert-base-uncased, allenai/scibert_scivocab_uncased]
    model_seed: [1, 2, 3]
tables:
  table4:
    rows: model
    columns: target
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 4
      axes: [model, target]
      figures:
        google-bert/bert-base-uncased: {scierc: 64.89, fewtk: 46.48}
        allenai/scibert_scivocab_uncased: {scierc: 65.81, fewtk: 48.91}
  figure1:
    where: {target: fewtk, model: google-bert/bert-base-uncased, model_seed: 1}
    rows: type
    metric: corpus_spans
    decimals: 0
    figure: bars
  figure2: {where: {target: fewtk}, rows: type, columns: model, spread: std, figure: bars}
