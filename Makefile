PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint planners
install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/tdvae-stories generate examples/lighthouse.txt --seed 0
	$(BIN)/tdvae-stories score examples/lighthouse.txt

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Retrain the bundled planners: `make planners DATA=folder`. Run it again to resume. See docs/training.md.
DATA ?= data
RUNS ?= runs/planners
REDDIT = $(DATA)/writingprompts/reddit_train.jsonl.gz
CORPORA = $(REDDIT) $(DATA)/rocstories/train.csv.gz
REPORTING_SETS = $(DATA)/writingprompts/valid.wp_target,$(DATA)/rocstories/cloze_val_2016.csv
stage = $(BIN)/tdvae-stories train --resume --config configs/bundled/$(1).yaml --output $(RUNS)/$(1) \
	"data.exclude=[$(REPORTING_SETS)]"
bundle = $(BIN)/tdvae-stories export --half $(RUNS)/$(1)/last.ckpt tdvae_stories/pretrained/$(2)

planners: $(INSTALLED)
	$(call stage,encoder) $(CORPORA)
	$(call stage,tdvae) $(CORPORA) training.start_from=$(RUNS)/encoder/model
	$(call stage,lstm) $(CORPORA) training.start_from=$(RUNS)/encoder/model
	$(call stage,transformer) $(CORPORA) training.start_from=$(RUNS)/encoder/model
	$(call stage,memory) $(REDDIT) training.start_from=$(RUNS)/tdvae/model
	$(call bundle,memory,tdvae)
	$(call bundle,lstm,lstm)
	$(call bundle,transformer,transformer)
