"""Tell a Markdown file's front matter from a scene that looks like it, such as a chat between two rules."""

import re
import warnings
from pathlib import Path

from tdvae_stories.text.hidden import HIDDEN

_YAML = r"---[ \t]*\n(?:#.*\n)*+[\w\"][\w \"-]*:.*\n(?:(?:[\w\"][\w \"-]*:.*|[ \t#].*|- .*|)\n)*+(?:---|\.\.\.)"
_TOML = r"\+\+\+ *\n(?:(?:[\w.-]+ ?=.*|[ \t#\[\]].*|)\n)++\+\+\+"
_PANDOC_TITLE = r"(?:% .*\n){0,2}% .*"
_FRONT_MATTER = re.compile(rf"\A[\s\0]*+(?:(?P<yaml>{_YAML})|{_TOML}|{_PANDOC_TITLE})[ \t\0]*$", re.MULTILINE)
_FIELD = re.compile(r"^\"?(\w[\w -]*)\"?:(.*)", re.MULTILINE)
_METADATA_KEY = re.compile(
    r"(?:sub)?title|authors?|date|created|modified|updated|tags?|alias(?:es)?|cssclass(?:es)?|categor(?:y|ies)|keywords"
    r"|description|abstract|summary|synopsis|logline|notes?|status|draft|publish(?:ed|er)?|layout|slug|permalink"
    r"|lang(?:uage)?|rights|chapter|scene|order|pov|type|genre|word ?count|id",
    re.IGNORECASE,
)
_SPEECH_END = re.compile(r"[.!?…][\"”’]?\s*$")


def hide_front_matter(text: str, path: Path) -> str:
    """Hide the front matter of a text whose line ends are plain. A block that may be a scene gets a warning."""
    block = _FRONT_MATTER.match(text.replace(HIDDEN + "\n", " \n"))
    if not block:
        return text
    if block["yaml"]:
        fields = list(_FIELD.finditer(block["yaml"]))
        unknown = [field for field in fields if not _METADATA_KEY.fullmatch(field[1])]
        has_metadata = len(unknown) < len(fields)
        if any(_SPEECH_END.search(field[2]) and (field[1][0].isupper() or not has_metadata) for field in unknown):
            return text
        if fields and not has_metadata:
            warnings.warn(
                f"left out the start of {path} as front matter, from {fields[0][0].strip()[:60]!r}; "
                "if it is a scene, put a blank line after the first ---",
                stacklevel=1,
            )
    return HIDDEN * block.end() + text[block.end() :]
