# A stage of `make planners`: GPT-2 medium learns stories, premises and keyword hints.
# LoRA lies above the layers that the encoder reads, so that those states never change.
backbone:
  tuning: lora
  lora_skips: 12
  lora_rank: 16
  dropout: 0.0
  hints: true
  keyword_hints: true
  trains_packed: true
data:
  text_tokens: 320
  text_batch: 1
training:
  parts: [backbone]
  backbone_learning_rate: 4.0e-4
  warmup_steps: 30
  clip_norm: 1.0
  batches_per_epoch: 300
  validation_batches: 12
  checkpoint_steps: 50
trainer:
  max_epochs: 8
