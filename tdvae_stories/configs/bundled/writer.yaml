# The first stage of `make planners`: GPT-2 medium learns stories, premises and gaps.
# LoRA lies above the layers that the encoder reads, so that those states never change.
backbone:
  name: openai-community/gpt2-medium
  tuning: lora
  layer: 12
  lora_skips: 12
  lora_rank: 8
  dropout: 0.0
  hints: true
  precision: int8
encoder:  # its shape, for the stages to come
  output_width: 256
  shortcuts: true
  reads_embeddings: true
data:
  text_tokens: 384
  text_batch: 1
training:
  parts: [backbone]
  backbone_learning_rate: 5.0e-4
  warmup_steps: 20
  batches_per_epoch: 100
  validation_batches: 6
  checkpoint_steps: 50
trainer:
  max_epochs: 7
