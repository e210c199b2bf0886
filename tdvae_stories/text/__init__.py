"""Corpus readers, the normaliser and the sentence splitter."""

from tdvae_stories.text.drafts import as_story
from tdvae_stories.text.normaliser import normalise
from tdvae_stories.text.readers import read_stories
from tdvae_stories.text.sentences import split_sentences
from tdvae_stories.text.story import Story

__all__ = ["Story", "as_story", "normalise", "read_stories", "split_sentences"]
