# The sampling paper's Table 2: zero-shot, PatternRank and full fine-tuning, with its corpora and models
grid:
  - target: [openkp, stackex]
    model: [bloomberg/KBIR, FacebookAI/roberta-base]
    method: [zero-shot, patternrank, full-finetune]
    recipe: paper
    long_documents: cut
    model_seed: [53, 80]
tables:
  table2:
    rows: [method, model]
    columns: target
    spread: std
    paper:
      source: Mishra et al., Table 2
      axes: [method, model, target]
      figures:
        zero-shot:
          bloomberg/KBIR: {openkp: 1.64, stackex: 1.00}
          FacebookAI/roberta-base: {openkp: 1.82, stackex: 0.07}
        patternrank:
          "-": {openkp: 7.4, stackex: 15.38}
        full-finetune:
          bloomberg/KBIR: {openkp: 48.43, stackex: 62.20}
          FacebookAI/roberta-base: {openkp: 50.62, stackex: 60.99}
