# FEW-TK's Table 6: five episodic methods on INTER, with the paper's settings
grid:
  - target: fewtk
    split: inter
    ways: [5, 3]
    shots: 1
    model: [google-bert/bert-base-uncased, allenai/scibert_scivocab_uncased]
    method: [proto, nnshot, structshot, container, maml-protonet]
    recipe: paper
    model_seed: [1, 2, 3]
tables:
  table6:
    rows: [model, method]
    columns: ways
    metric: [precision, recall, f1]
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 6
      axes: [model, method, ways]
      figures:
        google-bert/bert-base-uncased:
          proto: {5: [25.35, 34.43, 29.18], 3: [25.18, 38.17, 30.26]}
          nnshot: {5: [43.65, 48.32, 45.86], 3: [47.27, 53.45, 50.17]}
          structshot: {5: [44.76, 49.42, 46.95], 3: [48.97, 53.32, 51.05]}
          container: {5: [47.55, 42.57, 44.91], 3: [47.03, 43.76, 45.32]}
          maml-protonet: {5: [5.82, 4.91, 5.12], 3: [6.96, 9.41, 7.65]}
        allenai/scibert_scivocab_uncased:
          proto: {5: [12.96, 15.44, 14.08], 3: [16.41, 17.99, 17.09]}
          nnshot: {5: [38.45, 43.13, 40.65], 3: [38.45, 43.13, 40.65]}
          structshot: {5: [39.53, 42.06, 40.75], 3: [38.99, 43.07, 40.92]}
          container: {5: [49.51, 42.91, 45.95], 3: [52.00, 48.82, 50.35]}
          maml-protonet: {5: [8.18, 3.29, 4.69], 3: [7.67, 5.35, 6.29]}
  intervals: {rows: [model, method], columns: ways, spread: episodes}
  maml-parts: {where: {method: maml-protonet}, rows: model, columns: ways, metric: [detection_f1, typing_f1], spread: std}
