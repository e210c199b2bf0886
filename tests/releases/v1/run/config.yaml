backbone:
  name: gpt2
  tuning: lora
  layer: 1
  sentence_tokens: 64
  lora_rank: 2
  activation_checkpointing: false
encoder:
  width: 16
  layers: 1
  heads: 2
  feedforward_ratio: 2
  dropout: 0.0
  output_width: 8
  neighbour_weights:
  - 9.0
  - 3.0
  - 1.0
  directed: true
planner:
  kind: tdvae
  width: 16
  layers: 1
  dropout: 0.0
  heads: 2
  attention_window: 100
  stochastic_layers: 2
  latent_width: 4
  shortcuts: false
  max_jump: 5
  pairs_per_sentence: 2.0
  contrastive_weight: 1.0
  variational_weight: 1.0
  options: {}
memory:
  enabled: true
  rank: 2
  trains_encoder: false
data:
  format: null
  encoding: utf-8
  weights: null
  max_stories: null
  exclude: []
  pairs: []
  split_seed: 0
  block_sentences: 8
  story_batch: 3
  text_tokens: 40
  text_batch: 2
  pair_batch: 8
  cache_dir: cache
  cache_features: true
training:
  optimizer: adamw
  learning_rate: 0.001
  momentum: 0.9
  weight_decay: 0.01
  clip_norm: 5.0
  schedule: linear
  warmup_steps: 2
  patience: null
  batches_per_epoch: 6
  validation_batches: 3
  checkpoint_steps: 500
  parts:
  - backbone
  - encoder
  - planner
  - memory
  start_from: null
  backbone_learning_rate: 5.0e-05
trainer:
  max_epochs: 2
  accelerator: cpu
seed: 0
format_version: 1
