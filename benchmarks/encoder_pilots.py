"""What should the encoder read? Train each choice briefly on ROCStories, under an LSTM, and compare on held-out ones.

python benchmarks/encoder_pilots.py train.csv.gz development_cloze.csv
"""

import argparse
import subprocess
import sys
from pathlib import Path

COMMON = [
    *("backbone.name=openai-community/gpt2-medium", "backbone.precision=int8", "encoder.output_width=256"),
    *("planner.kind=lstm", "planner.dropout=0.3", "data.sampled_share=[0.08]", "training.validation_batches=0"),
    "trainer.max_epochs=6",
]
WIDE = ["encoder.shortcuts=true", "encoder.reads_embeddings=true"]
PILOTS = {
    "Layer 12": ["backbone.layer=12", *WIDE],
    "Layer 12, without shortcuts or embeddings": ["backbone.layer=12"],
    "Layer 6": ["backbone.layer=6", *WIDE],
    "Embeddings alone": ["backbone.layer=0", "encoder.shortcuts=true"],
    "RoBERTa-base, layer 8": ["encoder.source=FacebookAI/roberta-base", "encoder.source_layer=8", *WIDE],
}


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "tdvae_stories", *map(str, arguments)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="ROCStories.")
    parser.add_argument("cloze", help="From development_cloze.py.")
    parser.add_argument("--folder", type=Path, default=Path("runs/pilots"), help="Run it again to resume.")
    options = parser.parse_args()
    rows = []
    for number, (title, settings) in enumerate(PILOTS.items()):
        command("train", options.corpus, "--resume", "--output", options.folder / str(number), *COMMON, *settings)
        rows.append(f"{title.replace(',', ';')}={options.folder / str(number) / 'model'}")
    questions = ("--tasks", "", "--cloze", options.cloze, "--folder", options.folder / "answers")
    command("benchmark", "coherence", options.corpus, *questions, "--scorers", ",".join(rows))


if __name__ == "__main__":
    main()
