# A stage of `make planners`: the transformer, over the trained encoder. All three planners get the same batches and inputs.
planner:
  kind: transformer
  width: 384
  layers: 2
  dropout: 0.25
  running_means: [0.6, 0.95]
data:
  sampled_share: [0.34, 1.0]
  story_batch: 4
training:
  parts: [planner]
  learning_rate: 1.0e-3
  validation_batches: 30
trainer:
  max_epochs: 8
