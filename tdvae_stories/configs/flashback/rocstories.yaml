# Han et al.'s full fine-tuning on ROCStories. docs/flashbacks.md has the settings that make each variant.
model:
  tuning: full
data:
  batch_size: 10
training:
  storylines: predicted
  learning_rate: 5.0e-5
  weight_decay: 0.01
  clip_norm: 1.0
  warmup_steps: 1000000 # which is cut to a tenth of the run
  patience: 10 # never stops early, and keeps the best epoch's model
trainer:
  max_epochs: 10
