PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint planners small flashbacks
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
	$(call stage,bundled,writer,,$(REDDIT))
	$(call stage,bundled,words,writer,$(REDDIT) $(ROC))
	$(call stage,bundled,encoder,words,$(REDDIT) $(ROC))
	$(call stage,bundled,tdvae,encoder,$(REDDIT) $(ROC))
	$(call stage,bundled,lstm,encoder,$(REDDIT) $(ROC))
	$(call stage,bundled,transformer,encoder,$(REDDIT) $(ROC))
	$(call stage,bundled,memory,tdvae,$(REDDIT))
	test -f $(RUNS)/classics_reporting.jsonl || $(BIN)/python scripts/split_classics.py $(CLASSICS) $(RUNS)/classics_training.jsonl $(RUNS)/classics_reporting.jsonl
	$(call stage,bundled,critic,memory,$(REDDIT) $(ROC) $(RUNS)/classics_training.jsonl)
	$(call bundle,critic,tdvae,,--ratings $(DATA)/ratings/dev)
	$(call bundle,lstm,lstm,--shares tdvae)
	$(call bundle,transformer,transformer,--shares tdvae)

small: $(INSTALLED)
	$(call stage,small,encoder,,$(REDDIT) $(ROC))
	$(call stage,small,tdvae,encoder,$(REDDIT) $(ROC))
	$(call stage,small,memory,tdvae,$(REDDIT))
	$(call bundle,memory,tdvae-small)

# Retrain the bundled labeller and flashback adapters: `make flashbacks DATA=folder`. See docs/flashbacks.md.
FLASHBACK_RUNS ?= runs/flashbacks
PAIRS = $(addprefix $(DATA)/temporal/,matres_timebank.jsonl.gz matres_aquaint.jsonl.gz story_pairs.jsonl.gz)
STORYLINES = $(addprefix $(FLASHBACK_RUNS)/,ordinary.jsonl flashbacks.jsonl prompts.jsonl)
storylines = $(BIN)/tdvae-stories storylines --labeller $(FLASHBACK_RUNS)/labeller-half --output $@

$(FLASHBACK_RUNS)/labeller-half: | $(INSTALLED)
	$(BIN)/tdvae-stories train-labeller --resume --output $(FLASHBACK_RUNS)/labeller $(PAIRS) \
		"data.corpora=[$(ROC)]" data.max_stories=12000 trainer.precision=bf16-mixed
	$(BIN)/tdvae-stories export --half $(FLASHBACK_RUNS)/labeller/last.ckpt $@

$(FLASHBACK_RUNS)/ordinary.jsonl: | $(FLASHBACK_RUNS)/labeller-half
	$(storylines) $(ROC) --stories 3000

$(FLASHBACK_RUNS)/flashbacks.jsonl: | $(FLASHBACK_RUNS)/labeller-half
	$(storylines) $(ROC) --only-flashbacks

$(FLASHBACK_RUNS)/prompts.jsonl: | $(FLASHBACK_RUNS)/labeller-half
	$(storylines) $(REDDIT) --stories 400 --sentences 8

flashbacks: $(STORYLINES)
	$(BIN)/tdvae-stories train-flashback --resume --config flashback/bundled \
		--output $(FLASHBACK_RUNS)/writer $(STORYLINES)
	$(BIN)/tdvae-stories export --half $(FLASHBACK_RUNS)/labeller/last.ckpt tdvae_stories/pretrained/labeller
	$(BIN)/tdvae-stories export --half $(FLASHBACK_RUNS)/writer/last.ckpt tdvae_stories/pretrained/flashback
