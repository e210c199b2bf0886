# The bundled adapters: see `make flashbacks`.
model:
  dropout: 0.0 # a story is met once or twice
data:
  batch_size: 8
  flashback_share: 0.6
  max_words: 80
training:
  learning_rate: 1.0e-3
  clip_norm: 1.0
  warmup_steps: 20
  batches_per_epoch: 680
  validation_batches: 8
  checkpoint_steps: 20
trainer:
  precision: bf16-mixed # twice as fast on a processor with bf16; on one without, pass trainer.precision=32
