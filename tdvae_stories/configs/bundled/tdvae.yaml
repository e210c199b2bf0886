# A stage of `make planners`: the TD-VAE, over the trained encoder. All three planners get the same batches and inputs.
planner:
  kind: tdvae
  width: 192
  latent_width: 128
  shortcuts: true
  pairs_per_sentence: 0.5
  dropout: 0.25
  running_means: [0.6, 0.95]
  summary_width: 256
  contrastive_weight: 2
  variational_weight: 10
  forecast_weight: 20
  gap_weight: 1
data:
  sampled_share: [0.34, 1.0]
  story_batch: 4
training:
  parts: [planner]
  learning_rate: 1.0e-3
  validation_batches: 30
trainer:
  max_epochs: 8
