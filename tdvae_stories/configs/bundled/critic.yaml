# A stage of `make planners`: the critic, on Reddit stories, ROCStories, classics and novels, in that order.
critic:
  enabled: true
  layers: [8, 14, 20]
data:
  sampled_share: [0.085, 0.07, 0.06, 1.0]
  story_batch: 2
training:
  parts: [critic]
  learning_rate: 2.0e-3
  weight_decay: 0.05
  validation_batches: 1000
trainer:
  max_epochs: 4
