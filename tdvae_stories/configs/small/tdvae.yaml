# A stage of `make small`: the TD-VAE, over the trained encoder.
planner:
  kind: tdvae
  width: 192
  latent_width: 128
  shortcuts: true
  pairs_per_sentence: 0.5
  dropout: 0.1
data:
  story_batch: 8
training:
  parts: [planner]
  learning_rate: 2.0e-3
trainer:
  max_epochs: 1
