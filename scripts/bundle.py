"""Put a trained model into the package, with its large matrices in 8 bits.

python scripts/bundle.py runs/planners/lstm/model lstm --shares tdvae
"""

import argparse
from dataclasses import asdict

from tdvae_stories import StoryModel
from tdvae_stories.flashback import FlashbackModel, TemporalLabeller
from tdvae_stories.models import stack_folder
from tdvae_stories.storage.model_folder import BUNDLED, in_eight_bits, weights_file

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("name")
parser.add_argument("--shares", help="A bundled model with the same backbone and encoder, which are then stored once.")
parser.add_argument("--half", action="store_true", help="Keep all of it in 16 bits.")
options = parser.parse_args()
folder = BUNDLED / options.name
if kind := {"flashback": FlashbackModel, "labeller": TemporalLabeller}.get(options.name):
    adapted = kind.from_pretrained(options.model)
    files = weights_file(in_eight_bits(adapted.stored_weights()), half=True)
    kind._format.save(folder, {"model": asdict(adapted.config)}, files, card="")
    raise SystemExit

model = StoryModel.from_pretrained(options.model)
weights = model.stored_weights()
extra = {"shares": options.shares} if options.shares else {}
for name, shared in stack_folder.shared_weights(options.shares).items() if options.shares else []:
    if (weights.pop(name).float() - shared).abs().max() > shared.abs().max() / 127:
        raise SystemExit(f"{name} is not that of {options.shares}, and so cannot be shared")
if not options.half:  # the encoder stays in 16 bits, since all that lies above it was trained on its very vectors
    weights |= in_eight_bits({name: weight for name, weight in weights.items() if not name.startswith("encoder.")})
stack_folder.save(folder, model.config, model.whole_model(), weights, half=True, **extra)
