"""`generate` and `score`."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.cli.options import Device, Encoding, Json, Model, TrustPlannerCode, load_model, print_json
from tdvae_stories.cli.story_argument import Source, read_story
from tdvae_stories.storage.atomic import replacing

Html = Annotated[Path | None, typer.Option(help="Write a page to this file.")]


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
    opening = read_story(story, encoding).sentences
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
    from tdvae_stories.generation.continuation import Continuation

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
    draft = read_story(story, encoding)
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
