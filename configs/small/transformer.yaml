# A stage of `make small`: the transformer, over the trained encoder. All three planners get the same batches.
planner:
  kind: transformer
  width: 192
  layers: 2
  dropout: 0.1
data:
  story_batch: 8
training:
  parts: [planner]
  learning_rate: 2.0e-3
trainer:
  max_epochs: 1
