PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint small flashbacks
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

# Retrain the bundled planners: `make small DATA=folder`. Run it again to resume. See docs/training.md.
DATA ?= data
RUNS ?= runs/planners
REDDIT = $(DATA)/writingprompts/reddit_train.jsonl.gz
CORPORA = $(REDDIT) $(DATA)/rocstories/train.csv.gz
REPORTING_SETS = $(DATA)/writingprompts/valid.wp_target,$(DATA)/rocstories/cloze_val_2016.csv
stage = $(BIN)/tdvae-stories train --resume --config configs/small/$(1).yaml --output $(RUNS)/$(1) \
	"data.exclude=[$(REPORTING_SETS)]"
bundle = $(BIN)/tdvae-stories export --half $(RUNS)/$(1)/last.ckpt tdvae_stories/pretrained/$(2)

small: $(INSTALLED)
	$(call stage,encoder) $(CORPORA)
	$(call stage,tdvae) $(CORPORA) training.start_from=$(RUNS)/encoder/model
	$(call stage,lstm) $(CORPORA) training.start_from=$(RUNS)/encoder/model
	$(call stage,transformer) $(CORPORA) training.start_from=$(RUNS)/encoder/model
	$(call stage,memory) $(REDDIT) training.start_from=$(RUNS)/tdvae/model
	$(call bundle,memory,tdvae-small)
	$(call bundle,lstm,lstm)
	$(call bundle,transformer,transformer)

# Retrain the bundled labeller and flashback adapters: `make flashbacks DATA=folder`. See docs/flashbacks.md.
FLASHBACK_RUNS ?= runs/flashbacks
ROC = $(DATA)/rocstories/train.csv.gz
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
	$(BIN)/tdvae-stories train-flashback --resume --config configs/flashback/bundled.yaml \
		--output $(FLASHBACK_RUNS)/writer $(STORYLINES)
	$(BIN)/tdvae-stories export --half $(FLASHBACK_RUNS)/labeller/last.ckpt tdvae_stories/pretrained/labeller
	$(BIN)/tdvae-stories export --half $(FLASHBACK_RUNS)/writer/last.ckpt tdvae_stories/pretrained/flashback
