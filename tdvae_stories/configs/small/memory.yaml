# The last stage of `make small`: the memory, added to the TD-VAE's model.
memory:
  enabled: true
  rank: 128
data:
  text_tokens: 128
  text_batch: 1
training:
  parts: [memory]
  learning_rate: 2.0e-3
  warmup_steps: 20
  batches_per_epoch: 160
  validation_batches: 8
trainer:
  max_epochs: 3
