"""`generate` and `score`."""

import os
import re
import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.cli.options import Device, Encoding, Json, Model, TrustPlannerCode, load_model, print_json

Source = Annotated[str, typer.Argument(metavar="STORY", help="The text itself, a file, or - for standard input.")]
_FILE_NAME = re.compile(r"[^.!?\n]*\.(?:txt|md|csv|jsonl|gz)|\S*(?:\w\.\w+|/\S*)", re.IGNORECASE)


def generate(
    story: Source,
    model: Model = "tdvae",
    sentences: Annotated[int, typer.Option(help="How many to add.")] = 5,
    mode: Annotated[str | None, typer.Option(help="sample, rerank, condition or both.")] = None,
    preset: Annotated[
        str, typer.Option(help="default, or paper. It gives the settings that are not passed.")
    ] = "default",
    beam: Annotated[int | None, typer.Option(help="Paths kept at each step.")] = None,
    candidates: Annotated[int | None, typer.Option(help="Sentences sampled at each step.")] = None,
    score: Annotated[str | None, typer.Option(help="fit, or the paper's cosine.")] = None,
    look_ahead: Annotated[bool | None, typer.Option(help="Also score against earlier jumpy predictions.")] = None,
    plan_strength: Annotated[float | None, typer.Option(help="Scales the plan that GPT-2 is conditioned on.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The longest sentence.")] = None,
    top_p: float | None = None,
    writer: Annotated[str | None, typer.Option(help="Another causal model to draw candidates from.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same story.")] = None,
    device: Device = "cpu",
    encoding: Encoding = "utf-8",
    trust_planner_code: TrustPlannerCode = False,
    json: Json = False,
) -> None:
    """Continue a story. Sentences are printed as they become final."""
    opening = _read(story, encoding)
    choices = load_model(model, device, trust_planner_code).stream(
        opening,
        sentences,
        beam,
        candidates,
        seed,
        preset=preset,
        writer=writer,
        mode=mode,
        score=score,
        look_ahead=look_ahead,
        plan_strength=plan_strength,
        max_tokens=max_tokens,
        top_p=top_p,
    )
    if json:
        from tdvae_stories.generation.search import Continuation

        result = Continuation(list(choices))
        print_json({"sentences": result.sentences, "text": result.text, **asdict(result)})
    else:
        for choice in choices:
            print(choice.text, flush=True)


def score(
    story: Source,
    model: Model = "tdvae",
    device: Device = "cpu",
    encoding: Encoding = "utf-8",
    trust_planner_code: TrustPlannerCode = False,
    json: Json = False,
) -> None:
    """Show how badly each sentence of a story fits: higher is worse."""
    sentences = _read(story, encoding)
    report = load_model(model, device, trust_planner_code).score(sentences)
    if json:
        print_json(asdict(report))
        return
    print("misfit  sentence")
    for misfit, sentence in zip(report.misfit, report.sentences, strict=True):
        print(f"{misfit:6.2f}  {sentence}")
    print(f"\ncoherence {report.coherence:.2f}")


def _read(source: str, encoding: str) -> list[str]:
    from tdvae_stories.text import read_stories, split_sentences

    # A mistyped file name must not be taken for a one-word story. `Path.is_file` would raise on a long text.
    if source != "-" and (os.path.isfile(source) or _FILE_NAME.fullmatch(source)):  # noqa: PTH113
        stories = list(islice(read_stories(Path(source), encoding=encoding), 2))
        if len(stories) > 1:
            raise ValueError(f"{source} holds more than one story; pass one, or use `read_stories` in Python")
        sentences = stories[0].sentences if stories else []
    elif source == "-":
        try:
            sentences = split_sentences(sys.stdin.buffer.read().decode(encoding))
        except (UnicodeError, LookupError):
            raise ValueError(f"standard input is not {encoding} text: pass its encoding with --encoding") from None
    else:
        sentences = split_sentences(source)
    if not sentences:
        raise ValueError("the story is empty: it holds no sentence")
    return sentences
