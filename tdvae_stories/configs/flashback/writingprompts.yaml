# Han et al.'s full fine-tuning on WritingPrompts. docs/flashbacks.md has the settings that make each variant.
model:
  tuning: full
data:
  batch_size: 8
  max_words: 500
training:
  storylines: mixture
  learning_rate: 1.0e-4
  weight_decay: 0.01
  clip_norm: 1.0
  warmup_steps: 1000000 # which is cut to a tenth of the run
  patience: 10 # never stops early, and keeps the best epoch's model
trainer:
  max_epochs: 10
  accumulate_grad_batches: 8 # 64 stories a step on one device
