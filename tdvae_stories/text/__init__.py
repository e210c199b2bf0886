"""Turn files into stories, and stories into normalised sentences with spans."""

from tdvae_stories.text.formats.drafts import as_story, read_draft
from tdvae_stories.text.formats.readers import read_stories
from tdvae_stories.text.normaliser import normalise
from tdvae_stories.text.sentences import split_sentences
from tdvae_stories.text.story import Story

__all__ = ["Story", "as_story", "normalise", "read_draft", "read_stories", "split_sentences"]
