"""`flashback`, `order` and `storylines`."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tdvae_stories.cli.options import Corpus, Device, Encoding, Format, Json, checked_device, print_json, read_corpus
from tdvae_stories.cli.story_argument import Source, Text, read_story
from tdvae_stories.report.progress import track
from tdvae_stories.report.terminal import plain
from tdvae_stories.storage.outputs import STORYLINES
from tdvae_stories.text.time_order import check_labels

if TYPE_CHECKING:
    from tdvae_stories.flashback import FlashbackStory
    from tdvae_stories.flashback.temporal.labeller import Labeller

Writer = Annotated[str, typer.Option(help="A model folder or a Hub id. The default is bundled.")]
Labellers = Annotated[
    list[str] | None, typer.Option("--labeller", help="A folder or a Hub id. Give several, and they vote.")
]
Beam = Annotated[int | None, typer.Option(help="The width of the beam search.")]
Temperature = Annotated[float | None, typer.Option(help="0 is beam search; any other samples.")]


def flashback(
    text: Annotated[str, typer.Argument(help="The opening sentence.")],
    order: Annotated[
        str,
        typer.Option(help="For each sentence: it starts before the next, after it (a flashback follows), or vague."),
    ] = "after,before,before,before",
    prompt: Annotated[bool, typer.Option("--prompt", help="The text is a writing prompt, not an opening.")] = False,
    best_of: Annotated[int, typer.Option(help="Write this many; keep the most obedient and coherent.")] = 1,
    beam: Beam = None,
    storyline_temperature: Temperature = None,
    story_temperature: Temperature = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same story.")] = None,
    model: Writer = "flashback",
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Write a story whose events come in the time order that you ask for."""
    labels = check_labels(order)
    from tdvae_stories.flashback.model import FlashbackModel, checked_request

    checked_request(text, labels, prompt)  # before the wait for the model
    writer = FlashbackModel.from_pretrained(model).to(checked_device(device))
    changes = decoding(beam, storyline_temperature, story_temperature)
    _print_story(writer.generate(text, labels, seed, prompt=prompt, best_of=best_of, **changes), json)


def order(
    story: Source = None,
    text: Text = None,
    labellers: Labellers = None,
    device: Device = "cpu",
    encoding: Encoding = "utf-8",
    json: Json = False,
) -> None:
    """Show a story's events, and which of its sentences go back in time."""
    sentences = read_story(story, text, encoding).sentences
    from tdvae_stories.flashback.model import FlashbackStory
    from tdvae_stories.flashback.temporal.labeller import find_storylines

    _print_story(FlashbackStory(sentences, *find_storylines([sentences], load_labeller(labellers, device))), json)


def storylines(
    corpus: Corpus,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .jsonl file to write.")],
    stories: Annotated[int | None, typer.Option(min=1, help="Only so many from the corpus's start.")] = None,
    sentences: Annotated[int | None, typer.Option(min=2, help="Only so many from each story's start.")] = None,
    span: Annotated[int | None, typer.Option(min=2, help="Cut stories into runs of so many sentences.")] = None,
    only_flashbacks: Annotated[
        bool, typer.Option("--only-flashbacks", help="Only stories that slip into the past perfect.")
    ] = False,
    labellers: Labellers = None,
    format: Format = None,
    encoding: Encoding = "utf-8",
    device: Device = "cpu",
) -> None:
    """Turn a corpus into model-labelled storylines, for `train-flashback`."""
    if output.suffix.lower() != ".jsonl":
        raise ValueError(f"--output should be a .jsonl file, not {output}")
    STORYLINES.check(output)
    source = track(islice(read_corpus(corpus, format, encoding, None, 0), stories), "Labelling stories")
    from tdvae_stories.flashback.storyline_file import plan_stories, write_storylines
    from tdvae_stories.flashback.temporal.tense_pairs import may_hold_flashback

    source = filter(may_hold_flashback, source) if only_flashbacks else source
    count = write_storylines(plan_stories(source, load_labeller(labellers, device), sentences, span), output)
    print(plain(f"Wrote {count:,} model-labelled storylines to {output}"))


def load_labeller(sources: list[str] | None, device: str) -> "Labeller":
    from tdvae_stories.flashback.temporal.labeller import TemporalLabeller, Vote

    return Vote([TemporalLabeller.from_pretrained(name).to(checked_device(device)) for name in sources or ["labeller"]])


def decoding(beam: int | None, storyline_temperature: float | None, story_temperature: float | None) -> dict[str, Any]:
    given = {"beam": beam, "storyline_temperature": storyline_temperature, "story_temperature": story_temperature}
    return {name: value for name, value in given.items() if value is not None}


def _print_story(story: "FlashbackStory", json: bool) -> None:
    events, order, flashbacks = story.storyline.events, story.storyline.order, set(story.flashbacks)
    if json:
        plan = {"events": [event.fields for event in events], "order": order, "flashbacks": story.flashbacks}
        print_json({"sentences": story.sentences, "text": story.text, "storyline": str(story.storyline), **plan})
        return
    print(
        "Storyline", *(f"  {event} <{label}>" for event, label in zip(events, [*order, "eoe"], strict=True)), sep="\n"
    )
    print("\nStory")
    for index, sentence in enumerate(story.sentences):
        print(f"  {sentence}{'  [flashback]' * (index in flashbacks)}")
