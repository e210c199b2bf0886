"""Write a story whose second sentence goes back in time."""

from tdvae_stories.flashback import FlashbackModel

story = FlashbackModel.from_pretrained().generate("Mia opened the shop.", ["after", "before", "before"], seed=0)

for index, sentence in enumerate(story.sentences):
    print(sentence + (" [flashback]" if index in story.flashbacks else ""))
print(story.storyline)
