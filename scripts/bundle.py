"""Put a trained model into the package, in 16 bits.

python scripts/bundle.py runs/planners/lstm/model lstm --shares tdvae
"""

import argparse

from tdvae_stories import StoryModel
from tdvae_stories.models import stack_folder
from tdvae_stories.storage.model_folder import BUNDLED

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("name")
parser.add_argument("--shares", help="A bundled model with the same backbone and encoder, which are then stored once.")
options = parser.parse_args()
model = StoryModel.from_pretrained(options.model)
weights = model.stored_weights()
extra = {"shares": options.shares} if options.shares else {}
for name, shared in stack_folder.shared_weights(options.shares).items() if options.shares else []:
    if not weights.pop(name).half().equal(shared.half()):
        raise SystemExit(f"{name} is not that of {options.shares}, and so cannot be shared")
stack_folder.save(BUNDLED / options.name, model.config, model.whole_model(), weights, half=True, **extra)
