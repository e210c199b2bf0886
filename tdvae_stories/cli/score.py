"""`score`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tdvae_stories.cli.options import Device, Encoding, Json, Model, Precision, TrustPlannerCode, load_model, print_json
from tdvae_stories.cli.pages import Html, check_page, write_page
from tdvae_stories.cli.story_argument import Source, Text, read_story
from tdvae_stories.report.terminal import finding_line, misfit_lines, plain
from tdvae_stories.text import Story


def score(
    story: Source = None,
    text: Text = None,
    model: Model = "tdvae",
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The least probability of a finding. By default, 2% false alarms."),
    ] = None,
    critic: Annotated[bool, typer.Option(help="Without it, the score is the planner's own.")] = True,
    suggest: Annotated[bool, typer.Option("--suggest", help="Offer other sentences for each finding.")] = False,
    show_all: Annotated[bool, typer.Option("--all", help="Also list every sentence with its misfit.")] = False,
    seed: Annotated[int, typer.Option(help="Of the suggestions.")] = 0,
    device: Device = "cpu",
    precision: Precision = None,
    encoding: Encoding = "utf-8",
    trust_planner_code: TrustPlannerCode = False,
    html: Html = None,
    json: Json = False,
) -> None:
    """Find the sentences of a story that do not fit, the likeliest first. The draft is never changed."""
    check_page(html)
    draft = read_story(story, text, encoding)
    loaded = load_model(model, device, precision, trust_planner_code)
    from tdvae_stories.scoring.scorer import StoryScorer

    report, findings = StoryScorer(loaded, progress=True).score(draft, critic, threshold), []
    if show_all and not json:
        print(*misfit_lines(report.sentences, report.misfit), "", sep="\n")
    for finding in report.findings:
        place = _place(draft, story, finding.span[0])
        if not json:
            print(finding_line(place, finding.kind, finding.reason), flush=True)
        record: dict[str, Any] = asdict(finding) | dict(zip(("file", "line", "column"), place, strict=True))
        if suggest:
            record["suggestions"] = loaded.rewrite(draft, finding.index, seed=seed)
            for sentence in [] if json else record["suggestions"]:
                print(f"    try: {plain(sentence)}", flush=True)
        findings.append(record)
    if json:
        names = ("sentences", "misfit", "coherence", "spans", "chapters", "text")
        print_json({"findings": findings} | {name: getattr(report, name) for name in names})
    else:
        counts = f"{len(findings)} of {len(report.sentences)} sentences flagged"
        print(f"{counts}; coherence {report.coherence:.2f}", file=sys.stderr)
    if html:
        write_page(html, report.to_html())


def _place(draft: Story, source: str | None, offset: int) -> tuple[str, int, int]:
    name, line, column = draft.locate(offset)
    if name is None or source is None:
        return "<stdin>" if source == "-" else "<text>", line, column
    return str(Path(source, name)) if Path(source).is_dir() else source, line, column
