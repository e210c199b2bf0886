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
stack_folder.save(StoryModel.from_pretrained(options.model), BUNDLED / options.name, half=True, shares=options.shares)
