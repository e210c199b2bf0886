"""Sort a tokenizer's vocabulary into word classes. The critic stores them, so that scoring needs no lexicon."""

import re

import torch
from lemminflect import getAllInflections, getAllLemmas
from torch import Tensor

from tdvae_stories.lm.tokens import token_texts
from tdvae_stories.models.critic.cues import WORD_CLASSES
from tdvae_stories.storage.hub import Tokenizer
from tdvae_stories.text.words import PRONOUNS

_LISTED = {
    **PRONOUNS,
    "you": ("you", "your", "yours", "yourself"),
    "past": ("was", "were", "wasn", "weren", "didn", "hadn", "could", "couldn", "would", "wouldn", "'d"),
    "present": (
        "am",
        "is",
        "are",
        "isn",
        "aren",
        "do",
        "don",
        "doesn",
        "have",
        "can",
        "will",
        "'m",
        "'re",
        "'ve",
        "'ll",
    ),
    "not": ("not", "no", "never", "'t", "nobody", "nothing"),
}


def classify_vocabulary(tokenizer: Tokenizer, size: int) -> Tensor:
    """Return a mask [V, C] of each token's word classes. A token may be of several classes, or of none."""
    pieces = token_texts(tokenizer, size)
    ids = {piece: token for token, piece in enumerate(pieces)}

    def classes_of(token: int, piece: str) -> list[bool]:
        word = piece.strip().lower()
        found = {name for name, forms in _LISTED.items() if word in forms}
        if re.fullmatch(r" [a-z]+", piece):
            for lemma in getAllLemmas(word, "VERB").get("VERB", ()):
                forms = getAllInflections(lemma, "VERB")
                found |= {tense for tense, tag in (("past", "VBD"), ("present", "VBZ")) if word in forms.get(tag, ())}
        # A commoner token has a lower id, so " Jack" comes before " jack", and " The" after " the".
        if re.fullmatch(r" ?[A-Z][a-z]*", piece) and not found:
            is_name = ids.get(f" {word}", size) > min(token, ids.get(f" {word.title()}", size))
            found.add("name" if is_name else "capital")
        if re.fullmatch(r"[a-z]+", piece):
            found = {"word goes on"}
        if re.fullmatch(r" \(?[\"']\W*", piece):
            found.add("quote opens")
        elif re.search(r"\"|[.,!?]'", piece):
            found.add("quote closes")
        return [name in found for name in WORD_CLASSES]

    return torch.tensor([classes_of(token, piece) for token, piece in enumerate(pieces)])
