# A stage of `make planners`: the memory learns to write sentences from their vectors, alone and in their stories.
memory:
  enabled: true
  rank: 192
  skips: 12
  word_head: true
  noisy_share: 0.2
  predicted_share: 0.15
data:
  sampled_share: [0.2, 0.1]
  story_batch: 1
  text_tokens: 224
  text_batch: 1
training:
  parts: [memory]
  learning_rate: 1.5e-3
  warmup_steps: 20
  clip_norm: 1.0
  batches_per_epoch: 360
  validation_batches: 4
  checkpoint_steps: 40
trainer:
  max_epochs: 10
