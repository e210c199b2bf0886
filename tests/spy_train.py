"""A training command in a real process, noting what each rank does. KILL="signal:batch" has it kill itself."""

import json
import os
import signal
import sys
from pathlib import Path

import torch

from tdvae_stories.cli import main
from tdvae_stories.training import corpus
from tdvae_stories.training.loss_module import LossModule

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
    items = batch.items if module.kind == "flashback" else batch.blocks
    note("batches", [number, getattr(batch, "kind", None), [item.sentences for item in items]])


def on_train_end(module):
    torch.save(module.state_dict(), notes / f"weights-{rank}.pt")
    module.trainer.strategy.barrier()
    module.model.save_pretrained(notes / "from-every-rank")


LossModule.on_train_batch_start, LossModule.on_train_end = on_train_batch_start, on_train_end
corpus.read_stories = lambda *arguments, **options: note("prepared", True) or read_stories(*arguments, **options)
sys.argv[0] = str(Path(sys.argv[0]).resolve())
main()
