PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint planners small table1 full-width test-large test-server flashbacks
install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/tdvae-stories generate examples/lighthouse.txt --seed 0
	$(BIN)/tdvae-stories score examples/lighthouse.txt

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Retrain the bundled models: `make planners DATA=folder`, or `make small`. Run it again to resume. See docs/training.md.
DATA ?= data
RUNS ?= runs/$@
REDDIT = $(DATA)/writingprompts/reddit_train.jsonl.gz
ROC = $(DATA)/rocstories/train.csv.gz
CLASSICS = $(DATA)/classics/standard_ebooks.jsonl.gz
REPORTING_SETS = $(DATA)/writingprompts/valid.wp_target,$(DATA)/rocstories/cloze_val_2016.csv

# $(call stage,configs' folder,name,earlier stage,corpora). The next stage starts from the 16-bit weights that will ship.
stage = $(BIN)/tdvae-stories train --resume --config $(1)/$(2) --output $(RUNS)/$(2) $(4) \
	"data.exclude=[$(REPORTING_SETS)]" $(if $(3),training.start_from=$(RUNS)/$(3)/half) \
	&& $(BIN)/tdvae-stories export --half $(RUNS)/$(2)/last.ckpt $(RUNS)/$(2)/half
# $(call bundle,stage,name,options of the bundling,options of the calibration)
bundle = $(BIN)/tdvae-stories calibrate $(RUNS)/$(1)/half $(REDDIT) --output $(RUNS)/$(1)/calibrated $(4) \
	&& $(BIN)/python scripts/bundle.py $(RUNS)/$(1)/calibrated $(2) $(3)

planners: $(INSTALLED)
	$(call stage,bundled,words,,$(REDDIT) $(ROC))
	$(call stage,bundled,encoder,words,$(REDDIT) $(ROC))
	$(call stage,bundled,writer,encoder,$(REDDIT))
	$(call stage,bundled,tdvae,writer,$(REDDIT) $(ROC))
	$(call stage,bundled,lstm,writer,$(REDDIT) $(ROC))
	$(call stage,bundled,transformer,writer,$(REDDIT) $(ROC))
	$(call stage,bundled,memory,tdvae,$(REDDIT) $(ROC))
	$(BIN)/python scripts/critic_corpora.py $(DATA) $(RUNS)
	$(call stage,bundled,critic,memory,$(REDDIT) $(ROC) $(RUNS)/classics_training.jsonl $(RUNS)/novels_training.jsonl)
	$(call bundle,critic,tdvae,,--ratings $(DATA)/ratings/dev --threshold-on $(RUNS)/novels_held_out.jsonl)
	$(call bundle,lstm,lstm,--shares tdvae)
	$(call bundle,transformer,transformer,--shares tdvae)

small: $(INSTALLED)
	$(call stage,small,encoder,,$(REDDIT) $(ROC))
	$(call stage,small,tdvae,encoder,$(REDDIT) $(ROC))
	$(call stage,small,memory,tdvae,$(REDDIT))
	$(call bundle,memory,tdvae-small,--half)

# The paper's Table 1 at a size for two cores: `make table1 DATA=folder`. See docs/your-own-table.md.
SMALLER = backbone.name=distilbert/distilgpt2 encoder.width=128 encoder.layers=1 encoder.heads=4 encoder.output_width=64 \
	planner.width=128 planner.layers=1 planner.latent_width=32 planner.variational_weight=128 data.story_batch=2 \
	data.text_tokens=96 data.text_batch=1 training.batches_per_epoch=300 training.validation_batches=10 trainer.max_epochs=2

table1: $(INSTALLED)
	for model in tdvae lstm transformer; do $(BIN)/tdvae-stories train --resume --config paper/$$model $(SMALLER) \
		$(REDDIT) "data.exclude=[$(REPORTING_SETS)]" --output $(RUNS)/$$model || exit; done
	$(BIN)/tdvae-stories benchmark coherence $(DATA)/writingprompts/valid.wp_target --tasks swap,mutation --score fit,cosine \
		--scorers "words,TD-VAE=$(RUNS)/tdvae/model,LSTM=$(RUNS)/lstm/model,Transformer=$(RUNS)/transformer/model,lm,random" \
		--model $(RUNS)/tdvae/model --precision int8 --output $(RUNS)/table1

# Whether the paper's encoder learns at its full width, on the states of a frozen GPT-2 medium.
full-width: $(INSTALLED)
	$(BIN)/tdvae-stories train --resume --config paper/tdvae $(REDDIT) --output $(RUNS) backbone.tuning=frozen \
		backbone.precision=int8 data.max_stories=500 data.story_batch=2 training.batches_per_epoch=300 \
		training.validation_batches=10 training.checkpoint_steps=50 trainer.max_epochs=1
	$(BIN)/python benchmarks/retrieval.py $(RUNS)/model $(REDDIT)

# Run the docs' examples with the default model and SmolLM2-1.7B-Instruct, in place of tiny ones.
test-large: $(INSTALLED)
	$(BIN)/pytest -m large

# Test `ServerWriter` against llama.cpp from conda-forge. It needs micromamba.
test-server: $(INSTALLED)
	scripts/test_server.sh

# Retrain the bundled labeller and flashback adapters: `make flashbacks DATA=folder`. See docs/flashbacks.md.
FLASHBACK_RUNS ?= runs/flashbacks
PAIRS = $(addprefix $(DATA)/temporal/,matres_timebank.jsonl.gz matres_aquaint.jsonl.gz story_pairs.jsonl.gz)
STORYLINES = $(addprefix $(FLASHBACK_RUNS)/,stories.jsonl prompts.jsonl)
build = $(BIN)/python scripts/flashback_data/build.py
train_flashback = $(BIN)/tdvae-stories train-flashback --resume --config flashback/bundled
storylines = $(BIN)/tdvae-stories storylines --labeller $(FLASHBACK_RUNS)/labeller-half --output $@

$(FLASHBACK_RUNS)/pairs.jsonl: | $(INSTALLED)
	$(build) pairs $(ROC) $@

$(FLASHBACK_RUNS)/labeller-half: | $(FLASHBACK_RUNS)/pairs.jsonl
	$(BIN)/tdvae-stories train-labeller --resume --config flashback/labeller --output $(FLASHBACK_RUNS)/labeller $(PAIRS) $|
	$(BIN)/tdvae-stories export --half $(FLASHBACK_RUNS)/labeller/last.ckpt $@

$(FLASHBACK_RUNS)/stories.jsonl: | $(FLASHBACK_RUNS)/labeller-half
	$(build) storylines $(ROC) $@ --labeller $|

$(FLASHBACK_RUNS)/prompts.jsonl: | $(FLASHBACK_RUNS)/labeller-half
	$(storylines) $(REDDIT) --stories 400 --sentences 8

$(FLASHBACK_RUNS)/books.jsonl: | $(FLASHBACK_RUNS)/labeller-half
	$(storylines) $(CLASSICS) --stories 400 --sentences 40 --span 5

flashbacks: $(STORYLINES) $(FLASHBACK_RUNS)/books.jsonl
	$(train_flashback) --output $(FLASHBACK_RUNS)/two-stage $(STORYLINES)
	$(train_flashback) --output $(FLASHBACK_RUNS)/pretrained $(FLASHBACK_RUNS)/books.jsonl "training.parts=[storyline]" \
		training.batches_per_epoch=300 data.flashback_share=null data.max_words=150
	$(train_flashback) --output $(FLASHBACK_RUNS)/best $(STORYLINES) training.start_from=$(FLASHBACK_RUNS)/pretrained/model \
		training.storylines=predicted training.reward=weighted
	$(BIN)/python scripts/bundle.py $(FLASHBACK_RUNS)/labeller-half labeller
	$(BIN)/python scripts/bundle.py $(FLASHBACK_RUNS)/two-stage/model flashback
