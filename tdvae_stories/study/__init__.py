"""Studies with people: export blinded stories, read the answers back, and analyse them. Needs the `metrics` extra."""

from tdvae_stories.study.analysis import Rating, analyse
from tdvae_stories.study.answers import read_answers
from tdvae_stories.study.export import export_study

__all__ = ["Rating", "analyse", "export_study", "read_answers"]
