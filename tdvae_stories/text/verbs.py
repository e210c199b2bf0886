"""Put a verb into another tense."""

from collections.abc import Sequence

from lemminflect import getAllInflections, getAllLemmas


def inflected(word: str, old: Sequence[str], new: str) -> str | None:
    """Return a verb's form for the Penn tag `new`, if the word is its form for one of the tags `old`."""
    for lemma in getAllLemmas(word, "VERB").get("VERB", ()):
        forms = getAllInflections(lemma, "VERB")
        if any(word in forms.get(tag, ()) for tag in old):
            return next(iter(forms.get(new, ())), None)
    return None
