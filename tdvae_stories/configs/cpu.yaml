# The whole stack, jointly, on a laptop: the encoder and the TD-VAE train over one layer of a frozen GPT-2.
backbone:
  tuning: frozen
  layer: 1
data:
  max_stories: 2800
training:
  learning_rate: 2.0e-3
trainer:
  max_epochs: 2
