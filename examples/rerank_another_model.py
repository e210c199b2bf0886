"""Let another model write the candidates, and the planner choose."""

from tdvae_stories import StoryModel

model = StoryModel.from_pretrained()
opening = "The lamp at the top of the lighthouse went out at nine. Nora took a lantern and began to climb."

# Any causal model on the Hub...
print(model.generate(opening, sentences=1, candidates=8, seed=0, writer="HuggingFaceTB/SmolLM2-135M-Instruct").text)


# ...or any function, such as one that calls a hosted model.
def my_writer(story: list[str], count: int) -> list[str]:
    return ["Halfway up the stairs she stopped to listen.", "Tom bought a new phone for his brother."]


print(model.generate(opening, sentences=1, writer=my_writer).text)
