"""`generate`."""

from dataclasses import asdict
from typing import Annotated

import typer

from tdvae_stories.cli.options import Device, Encoding, Json, Model, Precision, TrustPlannerCode, load_model, print_json
from tdvae_stories.cli.pages import Html, check_page, write_page
from tdvae_stories.cli.story_argument import Source, Text, read_story
from tdvae_stories.report.terminal import plain


def generate(
    story: Source = None,
    text: Text = None,
    model: Model = "tdvae",
    sentences: Annotated[int, typer.Option(help="How many to add.")] = 5,
    after: Annotated[str | None, typer.Option(help="The file of the text that follows. They lead into it.")] = None,
    after_text: Annotated[str | None, typer.Option(help="That text itself, in place of a file.")] = None,
    premise: Annotated[str | None, typer.Option(help="What the story is about. STORY may then be left out.")] = None,
    flashback: Annotated[bool, typer.Option("--flashback", help="Begin by going back to an earlier time.")] = False,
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
    temperature: Annotated[float | None, typer.Option(help="Lower is safer, and higher is wilder.")] = None,
    no_repeat: Annotated[
        int | None, typer.Option(help="Ban runs of so many tokens that the story has. 0 is off.")
    ] = None,
    guidance: Annotated[
        float | None, typer.Option(help="Favour words that the story makes likelier. 0 is off.")
    ] = None,
    presence_penalty: Annotated[float | None, typer.Option(help="Avoid words that were just used. 0 is off.")] = None,
    likelihood: Annotated[float | None, typer.Option(help="The weight of GPT-2's log-probability. 0 is off.")] = None,
    variety: Annotated[float | None, typer.Option(help="The weight of using new words. 0 is off.")] = None,
    critic: Annotated[float | None, typer.Option(help="The critic's weight in the ranking. 0 is off.")] = None,
    writer: Annotated[str | None, typer.Option(help="Another causal model to draw candidates from.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same story.")] = None,
    device: Device = "cpu",
    precision: Precision = None,
    encoding: Encoding = "utf-8",
    trust_planner_code: TrustPlannerCode = False,
    html: Html = None,
    json: Json = False,
) -> None:
    """Continue a story, or fill a gap in one. Sentences are printed as they become final."""
    check_page(html)
    opening = read_story(story, text, encoding, may_be_empty=bool(premise or after or after_text)).sentences
    following = read_story(after, after_text, encoding, may_be_empty=True).sentences
    choices = load_model(model, device, precision, trust_planner_code).stream(
        opening,
        sentences,
        beam,
        candidates,
        seed,
        after=following,
        premise=premise,
        flashback=flashback,
        preset=preset,
        writer=writer,
        mode=mode,
        score=score,
        cohesion=cohesion,
        look_ahead=look_ahead,
        plan_strength=plan_strength,
        max_tokens=max_tokens,
        top_p=top_p,
        temperature=temperature,
        no_repeat=no_repeat,
        guidance=guidance,
        presence_penalty=presence_penalty,
        likelihood=likelihood,
        variety=variety,
        critic=critic,
    )
    from tdvae_stories.generation.continuation import Continuation

    result = Continuation(opening, [], following)
    for choice in choices:
        result.choices.append(choice)
        if not json:
            print(plain(choice.text), flush=True)
    if json:
        print_json({"sentences": result.sentences, "text": result.text, "choices": asdict(result)["choices"]})
    if html:
        write_page(html, result.to_html())
