"""A training command in a real process, noting what each rank does. KILL="signal:batch" has it kill itself.

Batch -2 is while it fills its cache of features.
"""

import json
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch

from tdvae_stories.cli import main
from tdvae_stories.training import corpus, shards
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


def write_shard(*arguments):
    if kill_at == "-2":
        os.killpg(0, getattr(signal, kill))
    time.sleep(float(os.environ.get("SHARD_SECONDS", 0)))
    write_once(*arguments)


write_once, shards.write_once = shards.write_once, write_shard
if "TIMEOUT_SECONDS" in os.environ:  # from when the ranks have met, since they may start far apart
    timeout = timedelta(seconds=float(os.environ["TIMEOUT_SECONDS"]))
    LossModule.on_fit_start = lambda _: torch.distributed.distributed_c10d._set_pg_timeout(timeout)
LossModule.on_train_batch_start, LossModule.on_train_end = on_train_batch_start, on_train_end
corpus.read_stories = lambda *arguments, **options: note("prepared", True) or read_stories(*arguments, **options)
sys.argv[0] = str(Path(sys.argv[0]).resolve())
main()
