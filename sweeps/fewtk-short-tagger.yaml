# FEW-TK's Table 4 and Figures 1 and 2 with BERT, on a schedule short enough for a CPU
grid:
  - target: fewtk
    method: tagger
    recipe: calibrated
    tagging: io
    model: google-bert/bert-base-uncased
    model_seed: [1, 2, 3]
    span_cost: [0, 1.5, 3, 4.5]
    outside_bias: [0, -1, -2]
tables:
  table4:
    where: &argmax {span_cost: 0, outside_bias: 0}
    rows: model
    metric: [precision, recall, f1]
    spread: std
    paper: &paper
      source: FEW-TK (Lahiri et al. 2024), Table 4
      metric: f1
      axes: [model]
      figures: {google-bert/bert-base-uncased: 46.48}
  decoded: {rows: model, metric: [precision, recall, f1], select: [span_cost, outside_bias], spread: std, paper: *paper}
  figure1: {where: {<<: *argmax, model_seed: 1}, rows: type, metric: corpus_spans, decimals: 0, figure: bars}
  figure2: {where: *argmax, rows: type, spread: std, figure: bars}
