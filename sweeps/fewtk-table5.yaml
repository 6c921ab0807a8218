# FEW-TK's Table 5 and Figure 3: five episodic methods on INTRA, with the paper's settings
grid:
  - target: fewtk
    split: intra
    ways: [5, 3]
    shots: 1
    model: [google-bert/bert-base-uncased, allenai/scibert_scivocab_uncased]
    method: [proto, nnshot, structshot, container, maml-protonet]
    recipe: paper
    model_seed: [1, 2, 3]
tables:
  table5:
    rows: [model, method]
    columns: ways
    metric: [precision, recall, f1]
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 5
      axes: [model, method, ways]
      figures:
        google-bert/bert-base-uncased:
          proto: {5: [36.85, 17.58, 23.44], 3: [34.73, 17.45, 23.16]}
          nnshot: {5: [26.93, 32.67, 29.38], 3: [25.42, 34.22, 29.07]}
          structshot: {5: [27.88, 36.65, 31.66], 3: [37.00, 29.09, 30.46]}
          container: {5: [35.79, 32.73, 34.19], 3: [36.61, 34.32, 35.39]}
          maml-protonet: {5: [3.55, 3.15, 3.26], 3: [3.95, 5.23, 4.38]}
        allenai/scibert_scivocab_uncased:
          proto: {5: [24.06, 27.03, 25.11], 3: [13.44, 7.30, 9.40]}
          nnshot: {5: [27.05, 26.04, 26.53], 3: [25.91, 26.82, 26.35]}
          structshot: {5: [24.06, 27.03, 25.11], 3: [26.71, 26.72, 26.71]}
          container: {5: [39.23, 33.18, 35.95], 3: [43.22, 35.74, 39.11]}
          maml-protonet: {5: [6.23, 3.65, 4.69], 3: [4.62, 3.16, 3.71]}
  intervals: {rows: [model, method], columns: ways, spread: episodes}
  maml-parts: {where: {method: maml-protonet}, rows: model, columns: ways, metric: [detection_f1, typing_f1], spread: std}
  figure3: {where: {method: container}, rows: ways, columns: model, figure: box}
