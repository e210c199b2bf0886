"""The `flashback`, `order` and `storylines` commands."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tdvae_stories.cli.options import CorpusOptions, Device, Json, Seed, StoryOptions, print_json
from tdvae_stories.report.progress import track
from tdvae_stories.report.terminal import plain
from tdvae_stories.storage.outputs import STORYLINES
from tdvae_stories.text.time_order import check_labels

if TYPE_CHECKING:
    from tdvae_stories.storylines.model import FlashbackStory
    from tdvae_stories.storylines.temporal.labeller import Labeller

Model = Annotated[str, Option(help="A model folder or a Hub id. The default is bundled.")]
Temperature = Annotated[float | None, Option(help="0 is beam search; any other samples.")]


@dataclass
class DecodingOptions:
    beam: Annotated[int | None, Option(help="The width of the beam search.")] = None
    storyline_temperature: Temperature = None
    story_temperature: Temperature = None
    full_stop_penalty: Annotated[float | None, Option(help="Higher makes beam search's sentences longer.")] = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass
class LabellerOptions:
    labeller: Annotated[list[str] | None, Option(help="A folder or a Hub id. Give several, and they vote.")] = None
    device: Device = "cpu"

    def load(self) -> "Labeller":
        from tdvae_stories.storylines.temporal.labeller import TemporalLabeller, Vote

        return Vote([TemporalLabeller.from_pretrained(name).to(self.device) for name in self.labeller or ["labeller"]])


def flashback(
    text: Annotated[str, Argument(help="The opening sentence.")],
    decoding: DecodingOptions,
    order: Annotated[
        str, Option(help="For each sentence: it starts before the next, after it (a flashback follows), or vague.")
    ] = "after,before,before,before",
    prompt: Annotated[bool, Option("--prompt", help="The text is a writing prompt, not an opening.")] = False,
    best_of: Annotated[int, Option(help="Write this many; keep the most obedient and coherent.")] = 1,
    seed: Seed = None,
    model: Model = "flashback",
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Write a story whose events come in the time order that you ask for."""
    labels = check_labels(order)
    from tdvae_stories.storylines.model import FlashbackModel, checked_request

    checked_request(text, labels, prompt)  # before the wait for the model
    loaded = FlashbackModel.from_pretrained(model).to(device)
    _print_story(loaded.generate(text, labels, seed, prompt=prompt, best_of=best_of, **decoding.given), json)


def order(source: StoryOptions, labellers: LabellerOptions, json: Json = False) -> None:
    """Show a story's events, and which of its sentences go back in time."""
    sentences = source.read().sentences
    from tdvae_stories.storylines.model import FlashbackStory
    from tdvae_stories.storylines.temporal.labeller import find_storylines

    _print_story(FlashbackStory(sentences, *find_storylines([sentences], labellers.load())), json)


def storylines(
    corpus: CorpusOptions,
    labellers: LabellerOptions,
    output: Annotated[Path, Option("--output", "-o", help="The .jsonl file to write.")],
    stories: Annotated[int | None, Option(min=1, help="Only so many from the corpus's start.")] = None,
    sentences: Annotated[int | None, Option(min=2, help="Only so many from each story's start.")] = None,
    span: Annotated[int | None, Option(min=2, help="Cut stories into runs of so many sentences.")] = None,
    only_flashbacks: Annotated[
        bool, Option("--only-flashbacks", help="Only stories that slip into the past perfect.")
    ] = False,
) -> None:
    """Turn a corpus into model-labelled storylines, for `train-flashback`."""
    if output.suffix.lower() != ".jsonl":
        raise ValueError(f"--output should be a .jsonl file, not {output}")
    STORYLINES.check(output)
    source = track(islice(corpus.read(), stories), "Labelling stories")
    from tdvae_stories.storylines.storyline_file import plan_stories, write_storylines
    from tdvae_stories.storylines.temporal.tense_pairs import may_hold_flashback

    source = filter(may_hold_flashback, source) if only_flashbacks else source
    count = write_storylines(plan_stories(source, labellers.load(), sentences, span), output)
    print(plain(f"Wrote {count:,} model-labelled storylines to {output}"))


def _print_story(story: "FlashbackStory", json: bool) -> None:
    events = story.storyline.events
    order = story.storyline.order
    flashbacks = set(story.flashbacks)
    if json:
        plan = {"events": [event.fields for event in events], "order": order, "flashbacks": story.flashbacks}
        print_json({"sentences": story.sentences, "text": story.text, "storyline": str(story.storyline), **plan})
        return
    print(
        "Storyline", *(f"  {event} <{label}>" for event, label in zip(events, [*order, "eoe"], strict=True)), sep="\n"
    )
    print("\nStory")
    for index, sentence in enumerate(story.sentences):
        print(f"  {sentence}{'  [flashback]' if index in flashbacks else ''}")
