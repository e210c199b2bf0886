"""A story's misfit as lines of text, coloured if they go to a terminal."""

from collections.abc import Sequence

from rich.console import Console

from tdvae_stories.report.shading import WORTH_A_LOOK, percentile

_STYLES = {99.0: "bold red", 97.0: "red", WORTH_A_LOOK: "yellow", 0.0: ""}


def print_score(sentences: Sequence[str], misfit: Sequence[float], coherence: float) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print("misfit  sentence", style="dim")
    for sentence, value in zip(sentences, misfit, strict=True):
        style = next(style for least, style in _STYLES.items() if percentile(value) >= least)
        console.print(f"{value:6.2f}  {sentence}", style=style)
    console.print(f"\ncoherence {coherence:.2f}")
