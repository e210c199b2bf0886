"""`tdvae-stories train` in a real process, noting what each rank does. KILL="signal:batch" has it kill itself."""

import json
import os
import signal
import sys
from pathlib import Path

import torch

from tdvae_stories import StoryModule
from tdvae_stories.cli import main
from tdvae_stories.training import corpus

notes, rank = Path(os.environ["NOTES"]), os.environ.get("LOCAL_RANK", "0")
kill, _, kill_at = os.environ.get("KILL", ":-1").partition(":")
read_stories = corpus.read_stories


def note(name, value):
    with (notes / f"{name}-{rank}.jsonl").open("a") as file:
        print(json.dumps(value), file=file)


def on_train_batch_start(module, batch, index):
    number = module.current_epoch * module.trainer.num_training_batches + index
    if number == int(kill_at):
        os.killpg(0, getattr(signal, kill))
    note("batches", [number, batch.kind, [block.sentences for block in batch.blocks]])


StoryModule.on_train_batch_start = on_train_batch_start
StoryModule.on_train_end = lambda module: torch.save(module.state_dict(), notes / f"weights-{rank}.pt")
corpus.read_stories = lambda *arguments, **options: note("prepared", True) or read_stories(*arguments, **options)
sys.argv[0] = str(Path(sys.argv[0]).resolve())
main()
