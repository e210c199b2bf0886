import html
import json
import os
import re
import shutil
import subprocess

import pytest
import tiny

from tdvae_stories.generation.continuation import Continuation
from tdvae_stories.generation.search import Candidate, Choice
from tdvae_stories.report.tables import csv_table, latex_table
from tdvae_stories.report.terminal import finding_line
from tdvae_stories.scoring import Finding, Report

MARKUP = '</span><img src=x onerror="document.title=1"> [red]&amp; {{ 7 * 7 }}'
MIDDLING, TERRIBLE = 0.0, 9.0
FINDINGS = [Finding(1, (0, 0), "name", 0.9, MARKUP), Finding(3, (0, 0), "tense", 0.4, "It slips.")]
CHAPTERS = [(MARKUP, 0), ("Two", 2)]
REPORT = Report(
    ["One.", MARKUP, "x" * 300, "Four."], [MIDDLING, TERRIBLE, 3, 5], 0.0, [0, 2], FINDINGS, chapters=CHAPTERS
)
FACTS = """
const page = this.contentDocument;
const texts = (query, root = page) => [...root.querySelectorAll(query)].map(node => node.textContent);
const target = link => page.querySelector(link.getAttribute("href")).textContent;
document.body.textContent = JSON.stringify({
    paragraphs: [...page.querySelectorAll("div.story p")].map(p => texts(".fit", p)),
    worst: [...page.querySelectorAll("ol a")].map(target),
    reasons: texts(".why"),
    chapters: [...page.querySelectorAll("ul a")].map(link => [link.textContent, target(link)]),
    curve: [...page.querySelectorAll("svg a")].map(target),
    shades: [...page.querySelectorAll(".fit")].map(node => getComputedStyle(node).backgroundColor),
    chosen: texts("summary .story"),
    beaten: texts("td[dir]"),
    active: page.querySelectorAll("img, script, link, [src]").length,
    overflows: page.documentElement.scrollWidth > 360,
});
"""


@pytest.fixture
def on_a_phone(tmp_path):
    """What Chromium makes of a page that is 360 pixels wide."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")

    def on_a_phone(page):
        frame = f'<iframe width=360 srcdoc="{html.escape(page)}" onload="{html.escape(FACTS)}"></iframe>'
        (tmp_path / "frame.html").write_text(f"<meta charset=utf-8><body>{frame}", encoding="utf-8")
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
        flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
        command = [
            chromium,
            *flags.split(),
            f"--user-data-dir={tmp_path / 'profile'}",
            (tmp_path / "frame.html").as_uri(),
        ]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))

    return on_a_phone


def test_the_score_page(on_a_phone):
    facts = on_a_phone(REPORT.to_html())
    assert facts["paragraphs"] == [REPORT.sentences[:2], REPORT.sentences[2:]]
    assert facts["worst"] == [MARKUP, "Four."] and facts["curve"] == REPORT.sentences
    opacity = [float(re.findall(r"[\d.]+", colour)[-1]) for colour in facts["shades"]]
    assert opacity[1] > opacity[3] > opacity[0] == opacity[2] == 0
    assert MARKUP in facts["reasons"][0] and facts["chapters"] == [[MARKUP, "One."], ["Two", "x" * 300]]
    assert not facts["active"] and not facts["overflows"]


def test_the_continuation_page(on_a_phone):
    facts = on_a_phone(Continuation([MARKUP], [Choice(MARKUP, 2.0, [Candidate(MARKUP + "!", 1.0)])]).to_html())
    assert (facts["chosen"], facts["beaten"]) == ([MARKUP], [MARKUP + "!"])
    assert not facts["active"] and not facts["overflows"]


def test_a_sound_story_is_not_alarming():
    page = Report(["One.", "Two."], [MIDDLING, 2.0], 0.0).to_html()
    assert "No findings" in page and "--shade:" not in page


def test_a_novels_curve_stays_small_and_keeps_its_worst_sentence():
    misfit = [TERRIBLE if index == 4321 else MIDDLING for index in range(9000)]
    links = re.findall(r'href="#\w+-(\d+)"><rect', Report(["Line."] * 9000, misfit, 0.0).to_html())
    assert len(links) == 200 and "4322" in links


def test_results_show_in_a_notebook(model):
    fragment = model.score("One came. Two came.\n\n* * *\n\nThree left.")._repr_html_()
    assert fragment.count('<p dir="auto">') == 2 and "<html" not in fragment
    result = model.generate(tiny.sentences(0), 1, seed=0, mode="sample")
    assert result.text in html.unescape(result._repr_html_())


def test_story_text_cannot_command_a_terminal():
    assert finding_line(("a\nb.txt", 3, 7), "name", "\x1b[2J gone") == r"a\nb.txt:3:7: name: \x1b[2J gone"


def test_text_stays_text_in_tables():
    assert csv_table([["=1+1", -0.5]]) == """"'=1+1",-0.5\r\n"""
    assert r"a\_b \& \textbackslash{}c & 1 $\pm$2 \\" in latex_table([["x", "y"], ["a_b & \\c", "1 ±2"]])
