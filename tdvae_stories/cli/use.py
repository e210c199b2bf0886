"""`generate` and `score`."""

import os
import re
import sys
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.cli.options import Device, Encoding, Json, Model, TrustPlannerCode, load_model, print_json
from tdvae_stories.durable import replacing
from tdvae_stories.text import Story, read_stories
from tdvae_stories.text.sentences import story_from

Source = Annotated[str, typer.Argument(metavar="STORY", help="The text itself, a file, or - for standard input.")]
Html = Annotated[Path | None, typer.Option(help="Write a page to this file.")]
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
    cohesion: Annotated[
        float | None, typer.Option(help="The weight of using the story's own names and things.")
    ] = None,
    look_ahead: Annotated[bool | None, typer.Option(help="Also score against earlier jumpy predictions.")] = None,
    plan_strength: Annotated[float | None, typer.Option(help="Scales the plan that GPT-2 is conditioned on.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The longest sentence.")] = None,
    top_p: float | None = None,
    writer: Annotated[str | None, typer.Option(help="Another causal model to draw candidates from.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same story.")] = None,
    device: Device = "cpu",
    encoding: Encoding = "utf-8",
    trust_planner_code: TrustPlannerCode = False,
    html: Html = None,
    json: Json = False,
) -> None:
    """Continue a story. Sentences are printed as they become final."""
    _check_page(html)
    opening = _read(story, encoding).sentences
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
        cohesion=cohesion,
        look_ahead=look_ahead,
        plan_strength=plan_strength,
        max_tokens=max_tokens,
        top_p=top_p,
    )
    from tdvae_stories.continuation import Continuation

    result = Continuation(opening, [])
    for choice in choices:
        result.choices.append(choice)
        if not json:
            print(choice.text, flush=True)
    if json:
        print_json({"sentences": result.sentences, "text": result.text, "choices": asdict(result)["choices"]})
    if html:
        _write_page(html, result.to_html())


def score(
    story: Source,
    model: Model = "tdvae",
    device: Device = "cpu",
    encoding: Encoding = "utf-8",
    trust_planner_code: TrustPlannerCode = False,
    html: Html = None,
    json: Json = False,
) -> None:
    """Show how badly each sentence of a story fits: higher is worse."""
    _check_page(html)
    draft = _read(story, encoding)
    report = load_model(model, device, trust_planner_code).score(draft.sentences)
    if json:
        print_json({"sentences": report.sentences, "misfit": report.misfit, "coherence": report.coherence})
    elif not html:
        from tdvae_stories.report.terminal import print_score

        print_score(report.sentences, report.misfit, report.coherence)
    if html:
        _write_page(html, replace(report, paragraph_starts=draft.paragraph_starts).to_html())


def _check_page(path: Path | None) -> None:
    """`--html draft.txt` is an easy slip, and would cost the draft."""
    if path and path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--html would overwrite {path}, which is not a page")


def _write_page(path: Path, page: str) -> None:
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
    print(f"Wrote {path}", file=sys.stderr)


def _read(source: str, encoding: str) -> Story:
    # A mistyped file name must not be taken for a one-word story. `Path.is_file` would raise on a long text.
    if source == "-":
        try:
            stories = [story_from(sys.stdin.buffer.read().decode(encoding))]
        except (UnicodeError, LookupError):
            raise ValueError(f"standard input is not {encoding} text: pass its encoding with --encoding") from None
    elif os.path.isfile(source) or _FILE_NAME.fullmatch(source):  # noqa: PTH113
        stories = list(islice(read_stories(source, encoding=encoding), 2))
    else:
        stories = [story_from(source)]
    if len(stories) > 1:
        raise ValueError(f"{source} holds more than one story; pass one, or use `read_stories` in Python")
    if not (stories and stories[0].sentences):
        raise ValueError("the story is empty: it holds no sentence")
    return stories[0]
