"""The `score` and `dismiss` commands."""

import sys
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_cache_path
from typer import Argument, Option

from tdvae_stories.cli.options import ModelOptions, ResultOptions, Seed, StoryOptions, WriterOptions, print_json
from tdvae_stories.report.progress import progress_bar
from tdvae_stories.report.terminal import finding_line, misfit_lines, plain
from tdvae_stories.storage.dismissals import read_dismissed, write_dismissed
from tdvae_stories.text import Story

_PLACE = ("file", "line", "column")


def score(
    source: StoryOptions,
    model: ModelOptions,
    result: ResultOptions,
    writer: WriterOptions,
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="The least probability of a finding. By default, the model's own.")
    ] = None,
    critic: Annotated[bool, Option(help="Without it, the score is the planner's own.")] = True,
    suggest: Annotated[bool, Option("--suggest", help="Offer other sentences for each finding.")] = False,
    show_all: Annotated[bool, Option("--all", help="Also list every sentence with its misfit.")] = False,
    cache: Annotated[bool, Option(help="Keep what was computed, so that the next run reads only what changed.")] = True,
    seed: Seed = 0,
) -> None:
    """Find the sentences of a story that do not fit, the likeliest first. The draft is never changed."""
    draft = source.read()
    dismissed = read_dismissed(Path(source.story)) if source.story and source.story != "-" else set()
    suggester = writer.load()
    loaded = model.load()
    from tdvae_stories.models.critic.head import WORD_KINDS

    if cache:
        loaded.cache_in(user_cache_path("tdvae_stories") / "scores")
    with progress_bar("Reading") as progress:
        report = loaded.score(draft, critic=critic, threshold=threshold, dismissed=dismissed, progress=progress)
    if show_all and not result.json:
        print(*misfit_lines(report.sentences, report.misfit), "", sep="\n")
    printed: dict[str, Any] = report.to_dict()
    for finding, record in zip(report.findings, printed["findings"], strict=True):
        place = _place(draft, source.story, finding.span[0])
        other = finding.related and _place(draft, source.story, finding.related[0])
        record |= dict(zip(_PLACE, place, strict=True))
        if not result.json:
            print(finding_line(place, finding.kind, f"{finding.reason} [{finding.id}]"), flush=True)
        if other and not result.json:
            print(finding_line(other, "note", "the other place"), flush=True)
        if suggest:
            keeps = finding.kind in WORD_KINDS
            record["suggestions"] = loaded.rewrite(
                draft, finding.index, seed=seed, keep_meaning=keeps, writer=suggester
            )
            for sentence in [] if result.json else record["suggestions"]:
                print(f"    try: {plain(sentence)}", flush=True)
    if result.json:
        print_json(printed)
    else:
        counts = f"{len(report.findings)} of {len(report.sentences)} sentences flagged"
        print(f"{counts}; coherence {report.coherence:.2f}", file=sys.stderr)
        if not (loaded.critic or loaded.config.scoring.percentiles):
            print("This model has no threshold of its own yet: see `tdvae-stories calibrate`.", file=sys.stderr)
    result.write_page(report)


def dismiss(
    draft: Annotated[Path, Argument(exists=True, help="The file or folder that was scored. It is not changed.")],
    ids: Annotated[list[str], Argument(help="The ids that `score` prints in brackets.")],
    undo: Annotated[bool, Option("--undo", help="Show these findings again.")] = False,
) -> None:
    """Leave some findings out of a draft's reports, for as long as their sentences stay as they are."""
    given = {name.strip("[], ").lower() for name in ids}
    write_dismissed(draft, read_dismissed(draft) - given if undo else read_dismissed(draft) | given)


def _place(draft: Story, source: str | None, offset: int) -> tuple[str, int, int]:
    name, line, column = draft.locate(offset)
    if name is None or source is None:
        return "<stdin>" if source == "-" else "<text>", line, column
    return str(Path(source, name)) if Path(source).is_dir() else source, line, column
