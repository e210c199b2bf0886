"""Find the sentences that fit a story worst."""

from pathlib import Path

from tdvae_stories import StoryModel

story = Path(__file__).with_name("lighthouse.txt").read_text(encoding="utf-8")
report = StoryModel.from_pretrained().score(story)

for misfit, sentence in sorted(zip(report.misfit, report.sentences, strict=True), reverse=True)[:3]:
    print(f"{misfit:6.2f}  {sentence}")
