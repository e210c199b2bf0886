backbone:
  name: openai-community/gpt2
  tuning: frozen
  layer: 2
  sentence_tokens: 64
  lora_rank: 8
  activation_checkpointing: false
  lora_skips: 0
  dropout: null
  hints: false
  precision: float32
  revision: null
encoder:
  width: 128
  layers: 1
  heads: 4
  feedforward_ratio: 2
  dropout: 0.0
  output_width: 128
  neighbour_weights:
  - 9.0
  - 3.0
  - 1.0
  directed: true
  kind: quick_thoughts
  source: null
  source_layer: null
  source_revision: null
  shortcuts: false
  shortcut_dropout: 0.2
  reads_embeddings: false
  skips_states: false
  scales_logits: true
  options: {}
planner:
  kind: tdvae
  width: 256
  layers: 1
  dropout: 0.0
  heads: 4
  attention_window: 100
  stochastic_layers: 2
  latent_width: 64
  shortcuts: false
  max_jump: 5
  pairs_per_sentence: 2.0
  contrastive_weight: 1.0
  variational_weight: 1.0
  options: {}
  head_per_jump: false
memory:
  enabled: false
  rank: null
  trains_encoder: false
  tied: false
  predicted_share: 0.0
scoring:
  incoming_weight: 0.5
  dead_end_weight: 0.5
  bridge_weight: 0.8
  regret_weight: 0.5
  percentiles: null
  calibration:
    slope: 0.514
    intercept: -3.84
    threshold: 0.236
    upper_quartile: 1.561
critic:
  enabled: true
  layers: null
  state_width: 4
  width: 8
  dropout: 0.1
  planner_dropout: 0.1
data:
  format: null
  encoding: utf-8
  weights: null
  max_stories: null
  sampled_share: null
  exclude: []
  pairs: []
  forgers:
  - gpt2
  split_seed: 0
  block_sentences: 100
  story_batch: 4
  text_tokens: 1024
  text_batch: 2
  pair_batch: 64
  cache_dir: cache
  cache_features: true
training:
  optimizer: adamw
  learning_rate: 0.01
  momentum: 0.9
  weight_decay: 0.01
  clip_norm: 5.0
  schedule: linear
  warmup_steps: 50
  patience: null
  batches_per_epoch: null
  validation_batches: 50
  checkpoint_steps: 500
  parts:
  - critic
  start_from: hinted
  backbone_learning_rate: 5.0e-05
  clips_planner_apart: false
trainer:
  max_epochs: 6
seed: 0
format_version: 2
overridden:
- critic.enabled
- critic.state_width
- critic.width
