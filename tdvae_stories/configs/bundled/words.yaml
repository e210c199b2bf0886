# A stage of `make planners`: the encoder learns names and topics from word embeddings, over all the text.
backbone:
  name: openai-community/gpt2-medium
  layer: 12
  precision: int8
encoder:
  output_width: 256
  shortcuts: true
  reads_embeddings: true
  skips_states: true
training:
  parts: [encoder]
  learning_rate: 1.5e-3
  validation_batches: 40
trainer:
  max_epochs: 2
