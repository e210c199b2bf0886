import pytest

from tdvae_stories.text import as_story, read_draft, split_sentences


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.md"):
        (tmp_path / name).write_bytes(text.encode())
        story = read_draft(tmp_path / name)
        assert story.text == text
        return story

    return read


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("Zoë wrote to [[Tam Orr|her cousin]] and [[Ann]].", "Zoë wrote to her cousin and Ann."),
        ("Una wrote to [[Tam Orr\\|her cousin]].![[map.png]] ^a1b2", "Una wrote to her cousin."),
        ("Una kept {--wasps--}{++bees++}.{>>Too early?<<}", "Una kept bees."),
        ("Una {~~sold~>kept~~} {==her==} ==bees==.", "Una kept her bees."),
        ("See [the map][m], [m][] and [m].\n\n[m]: https://a.b/c 'A map'", "See the map, m and m."),
        ("[//]: # (One note)\n[//]: # (Another)\n\nGo.", "Go."),
        ("[Ann]: Hello.\n\n[Ann]: Are you there?", "[Ann]: Hello.|[Ann]: Are you there?"),
        ("Go.![A map](a.png)![][image1]\n\n[image1]: <data:image/png;base64,AAAA>", "Go."),
        ("Go.[^1] Sit.^[A [short] note.][^9]\n\n[^1]: One.\n\n    Two.\n\nRun.", "Go.|Sit.|Run."),
        ("It read:\n```text\nNo way %%out%%.\n```\nGo.\n\n~~~\nSit.\n~~~", "It read:|No way %%out%%.|Go.|Sit."),
        ("```dataview\nlist from #a\n```\n\n<style>\np {}\n</style>\n\nGo.", "Go."),
        ("# The thaw {#thaw .unnumbered}\n\n::: {.letter}\n[Go]{.smallcaps} on.\n:::\n\n\\newpage", "The thaw|Go on."),
        ("# The {thaw}\n\nGo.", "The {thaw}|Go."),
        ("% The Well\n% Anon\n\nGo.", "Go."),
        ('He paid \\$5,\\\nsaid \\"no\\" and `didn\'t` go.', 'He paid $5, said "no" and didn\'t go.'),
        ("> [!note]- A letter\n> Come home.", "A letter|Come home."),
        ("Go.\n\n| Ann ran | Bo sat |\n|:--|--:|\n| Cy hid | Di left |", "Go.|Ann ran|Bo sat|Cy hid|Di left"),
        ("- Go home\n- Sit down", "Go home|Sit down"),
        ("Go.\n\n\tShe met [[Tam|him]].\n\n1984. It rained.", "Go.|She met him.|1984.|It rained."),
        ("It was\n<!-- a\n\nnote -->\nlate. %%one\ntwo%% Go. <!-- b --> Sit.", "It was late.|Go.|Sit."),
        ("Go.\n\n%%\nA note.\n\nMore.\n\n%%\n\nSit.", "Go.|Sit."),
        ("I am 100%% sure, not 50%% sure.", "I am 100%% sure, not 50%% sure."),
        ("<details><summary>Go</summary>\n\nSit.\n\n</details>", "Go|Sit."),
        ("+++\ntitle = 'A'\n+++\nGo.", "Go."),
        ("---\ntags:\n- a\n# note\n\npitch: She wins.\n...\nGo.", "Go."),
        ("---\nNora: Are you there?\nTom: Yes.\n---\nGo.", "Nora: Are you there?|Tom: Yes.|Go."),
        ("---\nDate: 3 May\n\nNora: Are you there?\n---\nGo.", "Date: 3 May|Nora: Are you there?|Go."),
        ("---\nnora: are you there?\n---\nGo.", "nora: are you there?|Go."),
        ("- [Ice](#ice)\n- [Thaw](#thaw)\n\n# Ice\n\nGo.\n\n# Thaw\n\nSit.", "Ice|Go.|Thaw|Sit."),
        ("- [The\n  ice](#a)\n  - [Thaw](#b)\n\n# The ice\n\nGo.\n\n## Thaw\n\nSit.", "The ice|Go.|Thaw|Sit."),
        ("- [Go left](#left)\n- [Go right](#right)\n\n# Left\n\n# Right", "Go left|Go right|Left|Right"),
        ("[TOC]\n\nGo.", "Go."),
    ],
)
def test_marks_and_notes_are_not_story(text, marked, end, read):
    assert read(text.replace("\n", end)).sentences == marked.split("|")


def test_doubtful_front_matter_is_named(read):
    with pytest.warns(UserWarning, match=r"a\.md.*front matter.*'Nora: hi'"):
        assert read("---\nNora: hi\nTom: hey\n---\nGo.").sentences == ["Go."]


def test_spans_take_in_a_links_marks_and_no_comment(read):
    pieces = ["[[Tam|Él]] ran.", "*Go* [home.](a)", "{++Sit.++}"]
    story = read("---\ntitle: é\n---\n" + " <!-- é -->".join(pieces))
    assert [story.text[start:end] for start, end in story.spans] == pieces


@pytest.mark.parametrize("gap", ["\n\n", "\n"])
def test_a_lone_pair_of_percent_signs_is_a_scene_break(gap, read):
    text = gap.join(["Nora ran.", "%%", "Tom slept.", "%%", "Rain fell."])
    stories = [as_story(text), read(text, "a.txt")]
    if gap == "\n\n":  # with no blank line after it, it opens Obsidian's comment
        stories.append(read(text))
    for story in stories:
        assert story.sentences == ["Nora ran.", "Tom slept.", "Rain fell."]
        assert story.scene_starts == [1, 2]


@pytest.mark.parametrize("text", ["Go. <!-- Tom slept. -->", "Go. %%Tom slept.%%", "---\ntitle: Tom slept\n---\nGo."])
def test_only_markdown_has_comments_and_front_matter(text, read):
    assert "Tom slept" in " ".join(split_sentences(text))
    assert "Tom slept" in " ".join(read(text, "a.txt").sentences)
    assert read(text).sentences == ["Go."]
