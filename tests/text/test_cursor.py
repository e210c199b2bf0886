"""New text goes into a draft as it is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdvae_stories import split_sentences
from tdvae_stories.text.cursor import Cursor
from tdvae_stories.text.passages import passages
from tdvae_stories.text.sentences import story_from
from tdvae_stories.text.speech import Speech

NEW = ['"It\'s late," Ben said.', '"Is it?"', "She didn't know..."]


def inserted(draft, sentences):
    before, after = draft.split("|")
    cursor = Cursor(story_from(before), story_from(after))
    return f"{before}<{''.join(cursor.pieces(sentences))}{cursor.ending(sentences)}>{after}"


@pytest.mark.parametrize(
    ("draft", "sentences", "expected"),
    [
        ("It rained.|", ["She ran."], "It rained.< She ran.>"),
        ("It rained. |It stopped.", ["She ran."], "It rained. <She ran. >It stopped."),
        ("It rained.|\n\nIt stopped.", ["She ran."], "It rained.< She ran.>\n\nIt stopped."),
        ("It rained.\n\n|It stopped.", ["She ran."], "It rained.\n\n<She ran.\n\n>It stopped."),
        ("|It stopped.", ["She ran."], "<She ran. >It stopped."),
        ("# One|", ["She ran."], "# One<\n\nShe ran.>"),
        ("It rained.\n|", ['"Go."'], 'It rained.\n<\n"Go.">'),
        ("“Hi…” Ada said.|", NEW, "“Hi…” Ada said.<\n\n“It’s late,” Ben said. “Is it?” She didn’t know…>"),
        ("‘Hi,’ Ada said.|", NEW[:1], "‘Hi,’ Ada said.<\n\n‘It’s late,’ Ben said.>"),
        ('It rained.\r\n\r\n"Who?"|', NEW[1:2], 'It rained.\r\n\r\n"Who?"<\r\n\r\n"Is it?">'),
        ("She opened the|", ["She opened the door.", "It fell."], "She opened the< door. It fell.>"),
        ("She opened the |", ["She opened the door."], "She opened the <door.>"),
        ("She ope|", ["She opened it."], "She ope<ned it.>"),
        ("She ran|", ["It fell."], "She ran<. It fell.>"),
        ("She saw |the cat.", ["She saw a dog."], "She saw <a dog. She saw >the cat."),
    ],
)
def test_text_is_inserted_in_the_drafts_own_layout(draft, sentences, expected):
    assert inserted(draft, sentences) == expected


@given(
    st.lists(st.sampled_from(["It rained.", "“Who’s there?” Ada asked.", '"Go."', "Nobody knew!"]), max_size=4),
    st.lists(st.sampled_from([" ", "  ", "\n", "\n\n", "\r\n\r\n"]), min_size=4, max_size=4),
    st.data(),
)
def test_at_any_cursor_between_sentences_the_new_ones_read_back(draft, spaces, data):
    pieces = [piece for pair in zip(draft, spaces, strict=False) for piece in pair]
    at = data.draw(st.integers(0, len(pieces)))
    before, after = "".join(pieces[:at]), "".join(pieces[at:])
    new = ['"It\'s late," Ben said.', "She didn't know."]
    text = inserted(f"{before}|{after}", new).replace("<", "").replace(">", "")
    assert split_sentences(text) == [*split_sentences(before), *new, *split_sentences(after)]


@pytest.mark.parametrize(
    ("is_open", "sentence", "ends_open", "expected"),
    [
        (False, '"Come in.', False, '"Come in."'),
        (False, 'Come in," she said.', None, '"Come in," she said.'),
        (True, '"Come in."', None, 'Come in."'),
        (True, "Come in.", False, 'Come in."'),
        (True, 'Come in."', True, "Come in."),
        (True, 'She said, "Come in."', None, None),
        (False, "The boys' dog ate 'em.", False, "The boys' dog ate 'em."),
    ],
)
def test_quotes_are_mended(is_open, sentence, ends_open, expected):
    assert Speech(is_open).mended(sentence, ends_open) == expected


@given(st.lists(st.integers(0, 10_000), max_size=300), st.data())
def test_passages_cover_a_text_and_an_edit_moves_only_those_near_it(numbers, data):
    def cut(numbers):
        found = passages(list(map(str, numbers)), [1 + number % 9 for number in numbers], 20, 60)
        return [tuple(numbers[passage]) for passage in found]

    parts = cut(numbers)
    assert [number for part in parts for number in part] == numbers
    assert all(0 < sum(1 + number % 9 for number in part) <= 60 for part in parts)
    distinct = list(range(1000, 1400))
    at = data.draw(st.integers(0, 399))
    assert len(set(cut([*distinct[:at], 7, *distinct[at:]])) - set(cut(distinct))) <= 4
