# A small stack on a Llama-style model: LoRA, the encoder, the TD-VAE and the memory train together.
backbone:
  name: HuggingFaceTB/SmolLM2-135M
  tuning: lora
  layer: 4
  lora_skips: 20 # above `layer`, so the encoder's inputs are computed once
planner:
  shortcuts: true
encoder:
  shortcuts: true
memory:
  enabled: true
  rank: 32
data:
  max_stories: 2800
  sampled_share: [0.15]
  text_tokens: 96
  text_batch: 1
training:
  learning_rate: 2.0e-3
  backbone_learning_rate: 3.0e-4
  validation_batches: 8
trainer:
  max_epochs: 2
