# The joint, alternating recipe with a real fine-tune, small enough for two cores.
backbone:
  name: distilbert/distilgpt2
  tuning: full
  layer: 2
planner:
  shortcuts: true
data:
  max_stories: 2800
  block_sentences: 25
  text_tokens: 128
  text_batch: 2
training:
  learning_rate: 2.0e-3
  batches_per_epoch: 50
  validation_batches: 10
trainer:
  max_epochs: 3
