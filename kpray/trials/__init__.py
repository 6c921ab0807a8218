"""One trial, from its configuration to its scores, without Ray or YAML.

`config` resolves a trial's settings, `inputs` finds its corpora and models, and `identity` hashes both into its ID.
`jobs` groups the missing trials into jobs with the documents from `data`. A worker runs a job with `execution`,
which scores it with `evaluation`.
"""
