"""Find the story files in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tdvae_stories.text.formats.detection import why_unread
from tdvae_stories.text.formats.files import TextFile

TABLES = (".wp_target", ".csv", ".tsv", ".jsonl", ".ndjson")
_PLAIN_TEXT = (".txt", ".text", ".utf8", ".md", ".markdown", ".fountain")
_DOCUMENTS = (".docx", ".rtf")
# Beside other stories, these are mostly metadata and reports. The first kind that a folder has is read.
_LAST_RESORTS = ((".parquet",), (".json",), (".html", ".htm", ".xhtml"))
_SUFFIXES = ", ".join(sum(_LAST_RESORTS, _PLAIN_TEXT + _DOCUMENTS + TABLES))
_ABOUT_THE_FOLDER = re.compile(r"(?:readme|licen[cs]e)\.(?:md|markdown|txt)")
_STORY_FIELD = re.compile(rb'"(?:text|story|sentences)"\s*:|\A\W*\[\s*(?:\[\s*)?"', re.IGNORECASE)


def story_files(path: str | Path) -> list[Path]:
    """The file itself, or the story files in a folder and below it, in natural order: chapter2 before chapter10."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"no such file or folder: {path}")
    if not path.is_dir():
        return [path]
    found = [TextFile(file) for file in files_below(path)]
    if files := choose_stories(found):
        return [file.path for file in files]
    hint = next((f": {file.path.name} is {problem}" for file in found if (problem := why_unread(file))), None)
    raise ValueError(f"{path} holds no story files{hint or f' ({_SUFFIXES})'}")


def choose_stories(found: list[TextFile]) -> list[TextFile]:
    """Those of a folder's files that hold its stories."""
    files = [file for file in found if not _ABOUT_THE_FOLDER.fullmatch(file.name)]
    # A document with the name of a text file is its export, and would be the same story again.
    texts = {stem(file) for file in files if file.suffix in _PLAIN_TEXT}
    chosen = [
        file
        for file in files
        if file.suffix in TABLES + _PLAIN_TEXT or (file.suffix in _DOCUMENTS and stem(file) not in texts)
    ]
    for suffixes in _LAST_RESORTS:
        chosen = chosen or [file for file in files if file.suffix in suffixes and not _is_other_json(file)]
    return chosen or [file for file in found if file.suffix in _PLAIN_TEXT]


def files_below(folder: Path) -> Iterator[Path]:
    """Every file that is not hidden, a lock or part of a training run. Links are followed, to each folder once."""
    from natsort import natsorted, ns

    seen = set(folder.resolve().parents)

    def walk(folder: Path) -> Iterator[Path]:
        seen.add(folder.resolve())
        for path in natsorted(sorted(folder.iterdir()), key=lambda path: path.name, alg=ns.PATH | ns.IGNORECASE):
            if path.name.startswith((".", "~$")):
                continue
            if path.is_file():
                yield path
            elif os.access(path, os.R_OK) and path.is_dir() and path.resolve() not in seen and not _is_our_output(path):
                yield from walk(path)

    return walk(folder)


def stem(file: TextFile) -> Path:
    """The path without its suffixes, which a draft and its exports share."""
    return file.path.with_name(file.name).with_suffix("")


def _is_our_output(folder: Path) -> bool:
    """Whether the folder is a training run or a saved model."""
    in_a_run = ("last.ckpt", "logs", "model", "run.json")
    if (folder / "config.yaml").is_file() and any((folder / name).exists() for name in in_a_run):
        return True
    return (folder / "config.json").is_file() and any(folder.glob("weights-*.safetensors"))


def _is_other_json(file: TextFile) -> bool:
    if file.suffix != ".json":
        return False
    with file.open() as stream:
        return not _STORY_FIELD.search(stream.read(2**16))
