# A stage of `make planners`: the encoder goes on to read GPT-2's deep states, of as much text as a CPU can afford.
encoder:
  skips_states: false
data:
  sampled_share: [0.2, 1.0]
training:
  parts: [encoder]
  learning_rate: 1.5e-3
  validation_batches: 30
trainer:
  max_epochs: 3
