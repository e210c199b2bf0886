"""Continue a story, and see what each chosen sentence beat."""

from tdvae_stories import StoryModel

model = StoryModel.from_pretrained()
opening = "The lamp at the top of the lighthouse went out at nine. Nora took a lantern and began to climb."

for choice in model.stream(opening, sentences=2, seed=0):
    print(f"{choice.score:6.2f}  {choice.text}")
    for other in choice.alternatives[:2]:
        print(f"    {other.score:6.2f}  {other.text}")
