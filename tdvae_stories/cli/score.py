"""The `score` command."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tdvae_stories.cli.options import ModelOptions, ResultOptions, Seed, StoryOptions, print_json
from tdvae_stories.report.terminal import finding_line, misfit_lines, plain
from tdvae_stories.text import Story


def score(
    source: StoryOptions,
    model: ModelOptions,
    result: ResultOptions,
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="The least probability of a finding. By default, 2% false alarms.")
    ] = None,
    critic: Annotated[bool, Option(help="Without it, the score is the planner's own.")] = True,
    suggest: Annotated[bool, Option("--suggest", help="Offer other sentences for each finding.")] = False,
    show_all: Annotated[bool, Option("--all", help="Also list every sentence with its misfit.")] = False,
    seed: Seed = 0,
) -> None:
    """Find the sentences of a story that do not fit, the likeliest first. The draft is never changed."""
    draft = source.read()
    loaded = model.load()
    from tdvae_stories.scoring.analysis import Analysis
    from tdvae_stories.scoring.cache import CachedModel
    from tdvae_stories.scoring.checks import report_on

    analysis = Analysis(CachedModel(loaded, progress=True), draft)
    report = report_on(analysis, critic, threshold)
    if show_all and not result.json:
        print(*misfit_lines(report.sentences, report.misfit), "", sep="\n")
    findings = []
    for finding in report.findings:
        place = _place(draft, source.story, finding.span[0])
        if not result.json:
            print(finding_line(place, finding.kind, finding.reason), flush=True)
        record: dict[str, Any] = asdict(finding) | dict(zip(("file", "line", "column"), place, strict=True))
        if suggest:
            record["suggestions"] = loaded.rewrite(analysis, finding.index, seed=seed)
            for sentence in [] if result.json else record["suggestions"]:
                print(f"    try: {plain(sentence)}", flush=True)
        findings.append(record)
    if result.json:
        names = ("sentences", "misfit", "coherence", "spans", "chapters", "text")
        print_json({"findings": findings} | {name: getattr(report, name) for name in names})
    else:
        counts = f"{len(findings)} of {len(report.sentences)} sentences flagged"
        print(f"{counts}; coherence {report.coherence:.2f}", file=sys.stderr)
        if not (loaded.critic or loaded.config.scoring.percentiles):
            print("This model has no threshold of its own yet: see `tdvae-stories calibrate`.", file=sys.stderr)
    result.write_page(report)


def _place(draft: Story, source: str | None, offset: int) -> tuple[str, int, int]:
    name, line, column = draft.locate(offset)
    if name is None or source is None:
        return "<stdin>" if source == "-" else "<text>", line, column
    return str(Path(source, name)) if Path(source).is_dir() else source, line, column
