"""Find the story files in a folder, and say what was left out."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tdvae_stories.text.formats.detection import DRAFT_SUFFIXES, RECORD_SUFFIXES, why_unread
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.parquet import has_story_columns
from tdvae_stories.text.formats.reading_order import in_reading_order

_ABOUT_THE_FOLDER = re.compile(r"(?:readme|licen[cs]e)(?:\.(?:md|markdown|txt))?")
_NEVER_STORY = re.compile(r".*\.(?:png|jpe?g|gif|svg|webp|css|wp_source)|thumbs\.db|desktop\.ini")
_OUR_REPORT = re.compile(rb'<article class="tdvae">|\A\{\s*"findings":')
_STORY_FIELD = re.compile(
    rb'"(?:text|story|stories|sentences)"\s*:|\A\W{0,100}\[\s*(?:\[\s*)?"[^"]*(?: |[.!?]")', re.IGNORECASE
)
# A project is known by its index file. Its scenes are in the subfolder, under names that do not give their order.
_PROJECTS = [
    ("Scrivener", "*.scrivx", "Files"),
    ("manuskript", "MANUSKRIPT", "outline"),
    ("novelWriter", "nwProject.nwx", "content"),
]


@dataclass
class Listing:
    """The files that a path stands for, in reading order."""

    files: list[Path] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)
    """Whatever else might hold a story, each with words that say what it is."""


def story_files(path: str | Path) -> list[Path]:
    """Return the file itself, or the story files in a folder and below it, in reading order."""
    return list_files(path).files


def list_files(path: str | Path, *, as_chapters: bool = False) -> Listing:
    """List a corpus, or with `as_chapters` a draft, in which a table is a list of characters or the like."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"no such file or folder: {path}")
    if not path.is_dir():
        return Listing([path])
    if project := _project(path) or _enclosing_project(path):
        raise ValueError(f"{path} is {project}")

    listing = Listing()
    about = []
    for found in _files_and_projects(path, seen=set(path.resolve().parents)):
        file = TextFile(found)
        if found.is_dir():
            listing.left_out[found] = _project(found) or "a folder that may not be opened"
        elif _ABOUT_THE_FOLDER.fullmatch(file.name):
            about.append(found)
        elif _NEVER_STORY.fullmatch(file.name) or _is_our_report(file):
            continue
        elif problem := _why_no_story(file):
            listing.left_out[found] = problem
        else:
            listing.files.append(found)

    chapters = [file for file in listing.files if TextFile(file).suffix in DRAFT_SUFFIXES]
    if as_chapters and chapters:
        tables = [file for file in listing.files if TextFile(file).suffix in RECORD_SUFFIXES]
        listing.left_out |= dict.fromkeys(tables, "data, and not a chapter")
        listing.files = chapters
    listing.files = listing.files or [file for file in about if file.suffix]
    if not listing.files:
        reasons = (f": {file.name} is {problem}" for file, problem in listing.left_out.items())
        suffixes = f" ({', '.join(DRAFT_SUFFIXES + RECORD_SUFFIXES)})"
        raise ValueError(f"{path} holds no story files{next(reasons, suffixes)}")
    return listing


def _files_and_projects(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the files below a folder, and the folders that cannot be read. Links are followed, to each folder once."""
    seen.add(folder.resolve())
    for path in in_reading_order(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.is_file():
            yield path
        elif not path.is_dir() or path.resolve() in seen:
            continue
        elif not os.access(path, os.R_OK | os.X_OK) or _project(path):
            yield path
        elif not _is_our_output(path):
            yield from _files_and_projects(path, seen)


def _project(folder: Path) -> str | None:
    for program, index, _ in _PROJECTS:
        if os.access(folder, os.R_OK | os.X_OK) and any(folder.glob(index)):
            return f"a {program} project; compile or export it"
    return "a Scrivener project; compile or export it" if folder.suffix.lower() == ".scriv" else None


def _enclosing_project(folder: Path) -> str | None:
    folder = folder.resolve()
    scene_folders = [name for _, _, name in _PROJECTS]
    for inner in (folder, *folder.parents):
        if inner.name in scene_folders and (project := _project(inner.parent)):
            return f"part of {project}"
    return None


def _is_our_output(folder: Path) -> bool:
    """Tell whether the folder is a training run or a saved model."""
    in_a_run = ("last.ckpt", "logs", "model", "run.json")
    if (folder / "config.yaml").is_file() and any((folder / name).exists() for name in in_a_run):
        return True
    return (folder / "config.json").is_file() and any(folder.glob("weights-*.safetensors"))


def _is_our_report(file: TextFile) -> bool:
    return file.suffix in (".html", ".htm", ".xhtml", ".json") and bool(_OUR_REPORT.search(_start(file)))


def _why_no_story(file: TextFile) -> str | None:
    if file.suffix not in DRAFT_SUFFIXES + RECORD_SUFFIXES:
        return why_unread(file) or "of no known kind; if it is text, pass it by name or add .txt"
    if file.suffix == ".json" and not _STORY_FIELD.search(_start(file)):
        return "JSON with no field called text, story or sentences"
    if file.suffix == ".parquet" and not has_story_columns(file):
        return "a table with no column called text, story or sentences"
    return None


def _start(file: TextFile) -> bytes:
    with file.open() as stream:
        return stream.read(2**16)
