# The bundled labeller, for `train-labeller`. Its story pairs are rich in flashbacks, so no label needs more weight.
model:
  name: FacebookAI/roberta-base
  lora_rank: 16
data:
  story_share: 0.85
  story_label_weights: [1, 1, 1]
training:
  learning_rate: 6.0e-4
  batches_per_epoch: 500
  checkpoint_steps: 100
