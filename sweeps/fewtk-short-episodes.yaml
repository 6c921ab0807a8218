# FEW-TK's Tables 5 to 8 and Figure 3 with BERT, on schedules short enough for a CPU
grid:
  - &trained
    target: fewtk
    split: [intra, inter]
    ways: [5, 3]
    shots: 1
    train_ways: 3  # one training serves both
    dev_episodes: 40
    model: google-bert/bert-base-uncased
    method: [proto, nnshot, structshot]
    recipe: calibrated
    model_seed: [1, 2, 3]
  - &adapted
    <<: *trained
    method: container
    dev_episodes: 0  # each would be fine-tuned on
    model_seed: 1
  - {<<: *adapted, method: maml-protonet, inner_steps: 1, support_steps: 2}
tables:
  table5: &scores
    where: {split: intra}
    rows: method
    columns: ways
    metric: [precision, recall, f1]
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 5
      note: &longer The paper trains far longer.
      axes: [model, method, ways]
      figures:
        google-bert/bert-base-uncased:
          proto: {5: [36.85, 17.58, 23.44], 3: [34.73, 17.45, 23.16]}
          nnshot: {5: [26.93, 32.67, 29.38], 3: [25.42, 34.22, 29.07]}
          structshot: {5: [27.88, 36.65, 31.66], 3: [37.00, 29.09, 30.46]}
          container: {5: [35.79, 32.73, 34.19], 3: [36.61, 34.32, 35.39]}
          maml-protonet: {5: [3.55, 3.15, 3.26], 3: [3.95, 5.23, 4.38]}
  table6:
    <<: *scores
    where: {split: inter}
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 6
      note: *longer
      axes: [model, method, ways]
      figures:
        google-bert/bert-base-uncased:
          proto: {5: [25.35, 34.43, 29.18], 3: [25.18, 38.17, 30.26]}
          nnshot: {5: [43.65, 48.32, 45.86], 3: [47.27, 53.45, 50.17]}
          structshot: {5: [44.76, 49.42, 46.95], 3: [48.97, 53.32, 51.05]}
          container: {5: [47.55, 42.57, 44.91], 3: [47.03, 43.76, 45.32]}
          maml-protonet: {5: [5.82, 4.91, 5.12], 3: [6.96, 9.41, 7.65]}
  intervals: {rows: [split, method], columns: ways, spread: episodes}
  maml-parts: {where: {method: maml-protonet}, rows: split, columns: ways, metric: [detection_f1, typing_f1]}
  table7:
    where: {method: nnshot, ways: 3}
    rows: split
    metric: [fp_rate, fn_rate]
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 7
      axes: [model, split]
      figures: {google-bert/bert-base-uncased: {intra: [4.50, 5.38], inter: [2.72, 4.20]}}
  table8:
    where: {method: nnshot, ways: 3}
    rows: split
    metric: [within_rate, outer_rate]
    spread: std
    paper:
      source: FEW-TK (Lahiri et al. 2024), Table 8
      note: The paper names no split, so its figures stand under both.
      axes: [model]
      figures: {google-bert/bert-base-uncased: [0.47, 0.95]}
  figure3: {where: {method: [proto, nnshot, structshot], split: intra}, rows: method, columns: ways, figure: box}
