"""Parts of speech and dependencies, from spaCy's small English pipeline."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

_PIPELINE = "en_core_web_sm"
_LONGEST_SENTENCE = 1000  # characters: a main verb comes early


def parse(sentences: Iterable[str]) -> Iterator["Doc"]:
    pipeline = _pipeline()

    def as_one_sentence(sentence: str) -> "Doc":
        doc = pipeline.make_doc(sentence[:_LONGEST_SENTENCE])
        for token in doc[1:]:
            token.is_sent_start = False  # or the parser would split again, and find several roots
        return doc

    return pipeline.pipe(map(as_one_sentence, sentences))


@cache
def _pipeline() -> "Language":
    import spacy

    try:
        return spacy.load(_PIPELINE, exclude=["ner", "lemmatizer"])
    except OSError:
        raise OSError(
            f"parsing sentences needs spaCy's {_PIPELINE}: run `python -m spacy download {_PIPELINE}`"
        ) from None
