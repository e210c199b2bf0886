# Wilmot and Keller's TD-VAE. Widths that the paper does not give are ours: see docs/your-own-table.md.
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
  kind: tdvae
  width: 512
  layers: 6
  stochastic_layers: 2
  latent_width: 256
  max_jump: 5
  pairs_per_sentence: 2
  contrastive_weight: 0
  variational_weight: 1024 # the vector's width: the paper sums over it, where our loss takes the mean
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
  clip_norm: 5 # from the authors' released settings
  clips_planner_apart: true
  schedule: plateau
  warmup_steps: 50 # the paper: 0
  patience: 3
  batches_per_epoch: 10000
  validation_batches: 500
trainer:
  max_epochs: -1
