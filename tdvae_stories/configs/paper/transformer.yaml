# Wilmot and Keller's transformer baseline. Widths that the paper does not give are ours: see docs/training.md.
backbone:
  name: openai-community/gpt2-medium
  tuning: full
  layer: null
encoder:
  width: 1024
  layers: 6
  heads: 16
  feedforward_ratio: 1
  dropout: 0.1
  output_width: 512
  directed: false
  scales_logits: true # the paper: false
  standardises_states: true # the paper: false
planner:
  kind: transformer
  width: 512
  layers: 6
  heads: 8
data:
  story_batch: 4
  block_sentences: 100
  text_tokens: 1024
training:
  optimizer: sgd
  learning_rate: 0.01
  backbone_learning_rate: null
  momentum: 0.9
  weight_decay: 0
  clip_norm: 5
  clips_planner_apart: true
  schedule: plateau
  warmup_steps: 50 # the paper: 0
  patience: 3
  batches_per_epoch: 10000
  validation_batches: 500
trainer:
  max_epochs: -1
