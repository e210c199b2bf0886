model:
  name: bart
  tuning: lora
  lora_rank: 2
  dropout: 0.0
  markers: true
  revision: null
data:
  batch_size: 3
  flashback_share: null
  max_words: 500
  cache_dir: cache
training:
  optimizer: adamw
  learning_rate: 0.01
  momentum: 0.9
  weight_decay: 0.01
  clip_norm: 5.0
  schedule: linear
  warmup_steps: 2
  patience: null
  batches_per_epoch: 6
  validation_batches: 50
  checkpoint_steps: 500
  parts:
  - storyline
  - story
  start_from: null
  storylines: gold
  mixture_mu: 1000.0
  reward: none
  baseline: greedy
  storyline_weight: 1.0
trainer:
  max_epochs: 2
  accelerator: cpu
seed: 0
format_version: 2
