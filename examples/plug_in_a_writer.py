"""Write the candidates yourself, or with any service, and let the planner choose."""

import random

from tdvae_stories import StoryModel, Writer, WriterRequest

ACTIONS = ["stopped to listen on the stairs", "held the lantern higher", "bought a new phone for her brother"]


class TemplateWriter(Writer):
    def write(self, request: WriterRequest) -> list[str]:
        # A real one would prompt its model with request.story, and with request.premise and request.after if given.
        rng = random.Random(request.seed)
        return [f"{request.first_words} Nora {rng.choice(ACTIONS)}." for _ in range(request.count)]


model = StoryModel.from_pretrained()
opening = "The lamp at the top of the lighthouse went out at nine. Nora took a lantern and began to climb."
print(model.generate(opening, sentences=1, seed=0, writer=TemplateWriter()).text)
