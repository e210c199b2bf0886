import inspect
import re
import runpy
from pathlib import Path

import pytest

import tdvae_stories
from tdvae_stories import evaluation, flashback, models, study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("tdvae_stories/pretrained/*/README.md")]
API = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
PUBLIC = {
    name: getattr(home, name) for home in (tdvae_stories, models, evaluation, flashback, study) for name in home.__all__
}
OWNERS = PUBLIC | {
    "model": PUBLIC["StoryModel"],
    "writer": PUBLIC["FlashbackModel"],
    "labeller": PUBLIC["TemporalLabeller"],
}
CALLS = [call for call in re.findall(r"`(\w+)(?:\.(\w+))?\((.*?)\)`", API) if call[0] in OWNERS]


def test_the_api_page_has_every_public_name():
    assert [name for name in PUBLIC if not re.search(rf"`{name}\b", API)] == [] and len(CALLS) > 30


@pytest.mark.parametrize(("owner", "method", "shown"), CALLS)
def test_a_call_on_the_api_page_is_the_real_signature(owner, method, shown):
    real = []
    for parameter in inspect.signature(getattr(OWNERS[owner], method) if method else OWNERS[owner]).parameters.values():
        real += ["*"] * (parameter.kind is parameter.KEYWORD_ONLY and "*" not in real)
        real += [parameter.name] * (parameter.name != "self")
    names = shown.split(", ")
    assert names[:-1] == real[: len(names) - 1] if names[-1] == "..." else names == real


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings], anchor


def test_the_settings_page_is_what_the_definitions_say():
    script = runpy.run_path(str(ROOT / "scripts" / "settings_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/settings_page.py"
