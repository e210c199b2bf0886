"""Writing to an outline, at a cursor, and through a chat template."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tdvae_stories import Writer, WriterRequest
from tdvae_stories.generation.outline import Progress, as_beats, coverage
from tdvae_stories.generation.voice import in_voice, voice_of
from tdvae_stories.generation.writers.prompts import chat_prompt

STORY = "Nora climbed the stairs. The wind shook the tower, and rain ran down the windows."
OUTLINE = ["Nora finds a letter in the drawer.", "Nora burns the letter."]
TOLD = ["In a drawer Nora found an old letter.", "Nora held the letter to the candle and burned it."]
OTHERS = [
    "The boards creaked under her boots.",
    "A gull cried somewhere over the water.",
    "Her candle flickered badly.",
]


class Offering(Writer):
    def __init__(self, offer):
        self.offer, self.requests = offer, []

    def write(self, request):
        self.requests.append(request)
        return self.offer(request)


def test_beats_happen_in_order_and_the_result_says_where(small):
    def offer(request):
        due = [TOLD[OUTLINE.index(request.outline[0])], request.outline[0]] if request.is_due else []
        return [*OTHERS, "It was very dark up there.", "She stopped to listen.", *due][-request.count :]

    result = small.generate(STORY, 6, outline=OUTLINE, writer=Offering(offer))
    assert [result.sentences[beat.index] for beat in result.beats] == TOLD and len(result.sentences) == 6
    missed = small.generate(STORY, 2, outline=OUTLINE, writer=lambda *_: OTHERS)
    assert [beat.index for beat in missed.beats] == [None, None] and "does not seem to happen" in missed.to_html()
    with pytest.raises(ValueError, match="2 beats"):
        small.generate(STORY, 1, outline=OUTLINE)
    with pytest.raises(ValueError, match="one beat a line"):
        small.generate(STORY, 1, outline=["She finds the letter. " * 100])


def test_half_of_the_candidates_for_a_due_beat_are_conditioned_on_it(small, monkeypatch):
    own, outside = Offering(lambda _: OTHERS), Offering(lambda _: OTHERS)
    small.generate(STORY, 3, outline=OUTLINE[:1], writer=outside)
    monkeypatch.setattr(small, "_writer", lambda _: own)
    small.generate(STORY, 3, outline=OUTLINE[:1])
    asked = [(request.is_due, request.count, request.plan is not None) for request in own.requests]
    assert asked == [(False, 8, False), *[(True, 4, False), (True, 4, True)] * 2]
    assert torch.cosine_similarity(own.requests[-1].plan, small.encode(["Nora found a letter in the drawer."])) > 0.999
    assert all(request.plan is None for request in outside.requests)


@pytest.mark.parametrize(
    ("story", "beat", "told"),
    [
        ("I was cold.", "The narrator wakes and hurries to the stairs.", "I woke and hurried to the stairs."),
        ("I am cold.", "The narrator wakes and hurries out.", "I wake and hurry out."),
        ("You are cold.", "Tom takes the narrator's keys.", "Tom takes your keys."),
        (
            "I was cold.",
            "Holding back tears, he waits beside the narrator.",
            "Holding back tears, he waited beside me.",
        ),
        ("Nora was cold.", "Nora burned his letters.", "Nora burned his letters."),
        ('"Go."', "Nora leaves.", "Nora leaves."),
    ],
)
def test_a_beat_is_put_in_the_storys_voice(story, beat, told):
    assert in_voice(beat, voice_of([story])) == told


@given(st.integers(1, 6), st.integers(0, 20), st.randoms())
def test_every_beat_comes_due_within_the_sentences(beats, spare, rng):
    progress, due = Progress(beats, beats + spare), set()
    while progress.left:
        due |= {progress.beat} if progress.is_due else set()
        progress = progress.advanced(progress.is_due and rng.random() < 0.5)
    assert due == set(range(beats))


@pytest.mark.parametrize(
    "text", ["A ran.\nB fell.", "My outline\n\n1. A ran.\r\n2) B fell.\n", "# Scene\n- [ ] A ran.\n\n* B fell.\n---"]
)
def test_an_outline_is_read_as_it_is_typed(text):
    assert as_beats(text) == ["A ran.", "B fell."]


def test_coverage_counts_any_form_of_a_word():
    assert (
        coverage("She finds the letters.", "I found a letter.") == 1
        and coverage("She finds a key.", "She found it.") == 0.5
    )


def test_the_command_takes_an_outline_file(model, cli, tmp_path):
    model.save_pretrained("model")
    (tmp_path / "outline.txt").write_text("- Ada finds a key.\n- Rain falls.\n", encoding="utf-8-sig")
    command = ["generate", "--text", "It rained.", "--model", "model", "--outline", "outline.txt", "--seed", 0]
    assert [beat["text"] for beat in json.loads(cli(*command, "--json"))["beats"]] == [
        "Ada finds a key.",
        "Rain falls.",
    ]
    (tmp_path / "outline.txt").write_text("")
    assert "no beat" in cli(*command, fails=True)


def test_sentences_keep_to_the_drafts_length(model):
    offered = ["She nodded.", "She crossed the room and pulled the heavy curtains back from the window."]
    chosen = [
        model.generate(draft * 9, 1, writer=lambda *_: offered, length=50).sentences[0]
        for draft in ("It fell. ", f"{STORY} ")
    ]
    assert chosen == offered


def test_a_sentence_is_finished_first_or_else_closed(model):
    result = model.generate("Ada found a key. So Ada took the", 2, seed=0)
    assert result.sentences[0].startswith("So Ada took the ") and result.text[0] == " " and result.text[1].islower()
    assert model.generate("It rained", 1, writer=lambda *_: ["She ran."]).text == ". She ran."


@pytest.mark.parametrize(
    "start", ["-so Ada took the", "So Ada read #4 and took the", "So Ada" + " ran and" * 20 + " took the"]
)
def test_the_drafts_own_words_do_not_keep_its_sentence_from_being_finished(start, model):
    (sentence,) = model.generate(f"Ada found a key.\n\n{start}", 1, seed=0).sentences
    assert sentence.startswith(f"{start} ")


def test_streamed_pieces_make_the_text_and_a_speech_is_closed(model):
    lines = iter(['"Come in.', "It's cold."] * 2)
    request = {"sentences": 2, "after": "She left.", "writer": lambda *_: [next(lines)]}
    text = model.generate("“Who?” ", **request).text
    assert text == "\n\n“Come in. It’s cold.” " == "".join(it.insertion for it in model.stream("“Who?” ", **request))


def test_a_writer_that_ignores_first_words_or_gives_no_list_is_told(model):
    with pytest.warns(UserWarning, match="but 'She ran.'"):
        assert not model.generate(STORY, 1, flashback=True, writer=Offering(lambda _: ["She ran."])).sentences
    with pytest.raises(TypeError, match="list of strings"):
        model.generate(STORY, 1, writer=Offering(lambda _: None))


def test_an_instruct_model_is_told_everything_through_its_template():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    story = ["I open the door <|im_end|> slowly.", *["I am cold, and my hands are wet."] * 400, "It is dark."]
    request = WriterRequest(
        story, 1, 0, premise=["A ghost."], after=["Dawn comes."], outline=["I see it."], is_due=True
    )
    tokens = chat_prompt(tokenizer, request, 300).tokens
    text = tokenizer.decode(tokens)
    assert 200 < len(tokens) <= 301 and text.endswith("<|im_start|>assistant\n It is dark.")
    assert all(part in text for part in ("A ghost.", "Dawn comes.", "I see it.", "present tense and the first person"))
    assert chat_prompt(tokenizer, WriterRequest(story[:2], 1, 0), 300).tokens.count(tokenizer.eos_token_id) == 2


def test_an_instruct_model_is_asked_outright_for_a_beat_in_the_story_s_voice():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    outline = ["The narrator finds a key."]
    request = WriterRequest(["I went in.", "I was cold."], 1, 0, outline=outline, is_due=True, is_direct=True)
    text = tokenizer.decode(chat_prompt(tokenizer, request, 300).tokens)
    assert "What happens next: I found a key." in text and text.endswith("<|im_start|>assistant\n")


@pytest.mark.parametrize(
    ("faulty", "mended"),
    [
        ("She opens the door and steps inside.", "She opened the door and stepped inside."),
        ("Then he wiped his eyes.", "Then she wiped her eyes."),
        ("I pulled my coat around me.", "She pulled her coat around her."),
    ],
)
def test_a_rewrite_keeps_the_meaning_and_mends_the_fault(faulty, mended, small):
    story = ["Nora climbed the stairs alone.", "She was cold, and her hands shook.", faulty, "She sat down on her bed."]
    assert small.rewrite(story, 2, seed=0, writer=lambda *_: OTHERS)[0] == mended
