# The bundled adapters, trained in two stages. `make flashbacks` also trains the paper's best variant from this.
model:
  lora_rank: 16
  dropout: 0.0
data:
  batch_size: 8
  flashback_share: 0.42
  max_words: 80
training:
  precision: int8
  learning_rate: 8.0e-4
  clip_norm: 1.0
  warmup_steps: 40
  batches_per_epoch: 3140
  validation_batches: 8
  checkpoint_steps: 50
