"""In each format, every word that a reader would see is read once, in order, and nothing else is.

A document is drawn as blocks of words, each in a random wrapper. `@` stands for the next word that is shown, `¬` for a
word that is not, and `…` for a block's words.
"""

import csv
import io
import json
import random
import re
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from text.office_files import docx, odt, paragraph, run

from tdvae_stories.text import read_stories

PLAIN = ["@ ", "@. ", "@, ", "“@!” ", "@\n", "%% @ ", "<!-- @ --> ", "*@* "]
MARKDOWN = [
    "@ ", "@. ", "é@ ", "*@* ", "__@__ ", "`@` ", "[@](¬.md) ", "[@ *@*][known] ", "[[¬|@]] ", "[[@]] ", "![¬](¬.png) ",
    "![[¬]] ", "{--¬--}{++@++} ", "{~~¬~>@~~} ", "{==@==}{>>¬<<} ", "%%¬%% ", "<!-- ¬ --> ", "@[^known] ", "@^[¬] ",
    "[@]{.¬} ", "<i>@</i> ", "==@== ",
]  # fmt: skip
HTML = [
    "@ ", "@. ", "<i>@</i> ", "<b>@ ", "@<br>", '<a href="¬">@</a> ', "<del>¬</del><ins>@</ins> ", "<!-- ¬ -->",
    "<ruby>@<rt>¬</ruby> ", "<span hidden>¬ <i>¬</i></span>", '<img alt="¬">', "<script>¬ < 1</script>",
    '<span class="pagenum">[3]</span>', '<span class="pagenum">[4] @ ', "&lt;!-- @ --&gt; ",
]  # fmt: skip
RTF = [
    "@ ", "@. ", r"{\i @} ", r"@\line ", r"@\tab ", r"@\page ", r"{\deleted ¬}", r"\deleted ¬\deleted0 @ ", r"{\v ¬}",
    r"\v ¬\plain @ ", r"{\footnote ¬\par ¬}", r"{\*\annotation ¬}", r"\u233?@ ", r"\'e9@ ", r"{\pict ¬}",
    r'{\field{\*\fldinst{HYPERLINK "¬"}}{\fldrslt @}} ',
]  # fmt: skip
WORD = [
    run("@ "), run("@. "), run("%% @ "), run("¬", "<w:vanish/>"), run("@") + "<w:r><w:cr/></w:r>",
    run("@") + '<w:r><w:br w:type="page"/></w:r>', "<w:del><w:r><w:delText>¬</w:delText></w:r></w:del>",
    f"<w:moveFrom>{run('¬')}</w:moveFrom>", f'<w:fldSimple w:instr="¬">{run("@ ")}</w:fldSimple>',
    *(f"<w:{tag}>{run('@ ')}</w:{tag}>" for tag in ("ins", "moveTo", "hyperlink", "dir", "smartTag", "customXml")),
]  # fmt: skip
OPEN_DOCUMENT = [
    "@ ", "@. ", "@<text:s/>", "@<text:line-break/>", "<text:span>@</text:span> ", "<text:a>@</text:a> ",
    '<text:span text:style-name="hidden">¬</text:span>@ ', "<office:annotation><text:p>¬</text:p></office:annotation>",
    "<text:note><text:note-citation>1</text:note-citation><text:note-body><text:p>¬</text:p></text:note-body></text:note>",
    "<text:ruby><text:ruby-base>@</text:ruby-base><text:ruby-text>¬</text:ruby-text></text:ruby> ",
]  # fmt: skip
HIDDEN_STYLE = '<style:style style:name="hidden"><style:text-properties text:display="none"/></style:style>'


def as_csv(text):
    file = io.StringIO()
    csv.writer(file).writerows([["id", "text"], ["unseen", text]])
    return file.getvalue()


def as_parquet(text):
    file = io.BytesIO()
    pq.write_table(pa.table({"id": ["unseen"], "text": [text]}), file)
    return file.getvalue()


PLAIN_BLOCKS = ["…\n\n", "…\n", "%%\n\n", "---\n@: @\n---\n\n", "\t…\n\n"]
FORMATS = {
    "txt": (PLAIN, PLAIN_BLOCKS, str),
    "jsonl": (PLAIN, PLAIN_BLOCKS, lambda text: json.dumps({"id": "unseen", "text": text})),
    "json": (PLAIN, PLAIN_BLOCKS, lambda text: json.dumps([{"id": "unseen", "text": text}], indent=1)),
    "csv": (PLAIN, PLAIN_BLOCKS, as_csv),
    "parquet": (PLAIN, PLAIN_BLOCKS, as_parquet),
    "wp_target": (PLAIN[:4], ["… <newline> "], str),
    "md": (
        MARKDOWN,
        ["@ …\n\n", "# @ {#¬}\n\n", "> @ …\n\n", "- @ …\n\n", "    @ …\n\n", "```¬\n@\n```\n\n", "%%\n\n",
         "[^¬]: ¬\n\n@\n\n", "[¬]: ¬/¬\n\n", "| @ | @ |\n|---|---|\n| @ | @ |\n\n", "::: ¬\n@\n:::\n\n"],
        lambda text: f"---\ntitle: unseen\n---\n{text}[known]: /unseen\n\n[^known]: unseen",
    ),
    "fountain": (
        ["@ ", "@. ", "*@* ", "[[¬]] ", "/* ¬\n\n¬ */ "],
        ["@ …\n\n", "!@ …\n\n", "= ¬\n\n", "# ¬\n\n", ".@ #1#\n\n", "> @ <\n\n", "===\n\n"],
        lambda text: f"Title: unseen\n\n{text}",
    ),
    "html": (
        HTML,
        ["<p>…", "<p>…</p>", "<h2>…</h2>", "<ul><li>…<li>…</ul>", "<table><tr><td>…<td>…</table>", "<hr>",
         "<nav><p>¬</nav>", '<div style="display:none"><p>¬</div>'],
        lambda body: f"<title>unseen</title><style>unseen {{}}</style>{body}",
    ),
    "rtf": (
        RTF,
        [r"\pard …\par ", r"{\pard\outlinelevel0 …\par}", r"\trowd …\cell …\cell\row ", r"{\header ¬\par}"],
        lambda body: r"{\rtf1\ansi{\fonttbl{\f0 unseen;}}{\info{\title unseen}}" + body + "}",
    ),
    "docx": (
        WORD,
        [paragraph("…"), "<w:p/>", paragraph('<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>…'),
         paragraph('<w:pPr><w:pStyle w:val="TOC1"/></w:pPr>', run("¬")),
         f"<w:tbl><w:tr><w:tc>{paragraph('…')}</w:tc></w:tr></w:tbl>",
         f"<w:sdt><w:sdtContent>{paragraph('…')}</w:sdtContent></w:sdt>"],
        docx,
    ),
    "odt": (
        OPEN_DOCUMENT,
        ["<text:p>…</text:p>", "<text:h>…</text:h>", "<text:section><text:p>…</text:p></text:section>",
         "<table:table><table:table-row><table:table-cell><text:p>…</text:p></table:table-cell></table:table-row>"
         "</table:table>", "<text:table-of-content><text:p>¬</text:p></text:table-of-content>",
         "<text:tracked-changes><text:p>¬</text:p></text:tracked-changes>"],
        lambda body: odt(body, HIDDEN_STYLE),
    ),
}  # fmt: skip


def draw(rng, inlines, blocks):
    source = "".join(rng.choices(blocks, k=rng.randint(1, 8)))
    source = re.sub("…", lambda _: "".join(rng.choices(inlines, k=rng.randint(1, 6))), source)
    numbers = count()
    source = re.sub("@", lambda _: f"word{next(numbers)}", source)
    shown = [f"word{number}" for number in range(next(numbers))]
    return re.sub("¬", lambda _: f"unseen{next(numbers)}", source), shown


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_words_shown_are_the_words_read(suffix, tmp_path):
    inlines, blocks, save = FORMATS[suffix]
    path = tmp_path / f"a.{suffix}"
    for seed in range(100):
        source, shown = draw(random.Random(seed), inlines, blocks)
        content = save(source)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        sentences = [sentence for story in read_stories(path) for sentence in story.sentences]
        assert re.findall("[A-Za-z0-9]+", " ".join(sentences)) == shown, source
        assert not re.search(r"[\[\]{}|=^`\\#]", " ".join(sentences)), source
