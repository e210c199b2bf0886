# The first stage of `make small`: the sentence encoder, over word embeddings.
backbone:
  layer: 0
encoder:
  output_width: 192
training:
  parts: [encoder]
  learning_rate: 2.0e-3
trainer:
  max_epochs: 2
