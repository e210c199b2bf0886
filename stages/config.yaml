model:
  name: facebook/bart-base
  tuning: lora
  lora_rank: 16
  dropout: 0.0
  markers: true
  revision: null
data:
  batch_size: 8
  flashback_share: 0.42
  max_words: 80
  cache_dir: ~/.cache/tdvae_stories
training:
  optimizer: adamw
  learning_rate: 0.0008
  momentum: 0.9
  weight_decay: 0.01
  clip_norm: 1.0
  schedule: linear
  warmup_steps: 40
  patience: null
  batches_per_epoch: 3140
  validation_batches: 8
  checkpoint_steps: 50
  parts:
  - storyline
  - story
  start_from: runs/flashbacks/pretrained/model
  storylines: predicted
  mixture_mu: 1000.0
  reward: weighted
  baseline: greedy
  storyline_weight: 1.0
  precision: int8
trainer:
  max_epochs: 1
seed: 0
format_version: 3
