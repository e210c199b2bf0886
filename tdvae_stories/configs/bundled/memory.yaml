# A stage of `make planners`: the memory, added to the TD-VAE's model. It also learns from predicted vectors.
memory:
  enabled: true
  rank: 48
  predicted_share: 0.3
data:
  text_tokens: 128
  text_batch: 1
training:
  parts: [memory]
  learning_rate: 2.0e-3
  warmup_steps: 20
  batches_per_epoch: 100
  validation_batches: 6
trainer:
  max_epochs: 6
  precision: bf16-mixed
