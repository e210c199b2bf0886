"""Find a table of contents that carries no markup: it is a run of lines that all come again, further on."""

import re

from tdvae_stories.text.headings import without_label
from tdvae_stories.text.hidden import HIDDEN, HIDDEN_MARK

_MAY_HAVE_CONTENTS = re.compile(r"contents|^[\0 ]?#+ ", re.IGNORECASE | re.MULTILINE)
_TITLES = ("contents", "contents:", "table of contents")
_MARKS = dict.fromkeys(map(ord, f"{HIDDEN}{HIDDEN_MARK}\ufeff*_#"))
_BULLETS = "-–•◦ "
_PAGE_NUMBER = re.compile(r"(?: ?\.){2,} ?\w{1,5}$| \d{1,4}$")
_LONGEST_ENTRY = 200
_FEWEST_ENTRIES = 2


def hide_contents(text: str) -> str:
    """Hide such a run if it follows the title "Contents", or if its lines come again as Markdown headings."""
    if not _MAY_HAVE_CONTENTS.search(text):
        return text
    lines = text.splitlines(keepends=True)
    names = {index: name for index, line in enumerate(lines) if (name := _name(line))}
    headings = {index for index in names if lines[index].lstrip(HIDDEN + "\ufeff ").startswith("#")}
    last_line = {without_label(name): index for index, name in names.items()}
    last_heading = {without_label(names[index]): index for index in sorted(headings)}

    title = None
    entries: dict[str, int] = {}
    hidden: list[int] = []
    for index, name in [*names.items(), (len(lines), "")]:
        later = last_heading if title is None else last_line
        forms = (without_label(name), without_label(_PAGE_NUMBER.sub("", name[:_LONGEST_ENTRY])))
        entry = next((form for form in forms if later.get(form, 0) > index), None)
        if entry and entry not in entries and index not in headings and len(name) <= _LONGEST_ENTRY:
            entries[entry] = index
            continue
        if len(entries) >= _FEWEST_ENTRIES:
            hidden += entries.values() if title is None else [title, *entries.values()]
        title = index if name in _TITLES else None
        entries = {}
    for index in hidden:
        lines[index] = re.sub(r"[^\r\n]", HIDDEN, lines[index])
    return "".join(lines)


def _name(line: str) -> str:
    return " ".join(line.translate(_MARKS).split()).lstrip(_BULLETS).casefold()
