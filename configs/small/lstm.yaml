# A stage of `make small`: the LSTM, over the trained encoder. All three planners get the same batches.
planner:
  kind: lstm
  width: 320
  dropout: 0.1
data:
  story_batch: 8
training:
  parts: [planner]
  learning_rate: 2.0e-3
trainer:
  max_epochs: 1
