"""The model card that is saved with a model. It is kept up to date until someone edits it."""

import hashlib
from pathlib import Path

from tdvae_stories.storage.outputs import Output

_SEAL = "\n<!-- Saving the model rewrites this card, unless you have edited it. {} -->\n"


def card_header(base_model: str) -> str:
    """Return the metadata that the Hub reads. A base model in a folder has no name that it would know."""
    base = "" if Path(base_model).is_absolute() else f"base_model: {base_model}\n"
    return f"---\nlibrary_name: tdvae_stories\n{base}---\n"


def without_folders(name: str) -> str:
    """Return a Hub id as it is, and only the last part of a path, which may name its owner."""
    return Path(name).name if Path(name).is_absolute() else name


def is_unedited(card: bytes) -> bool:
    text = card.decode(errors="replace")
    return text == _sealed(text.rpartition(_SEAL.partition("{")[0])[0])


def write_card(path: Path, text: str) -> None:
    if not path.exists() or (path.is_file() and is_unedited(path.read_bytes())):
        Output("a model card", b"").write(path, _sealed(text))


def _sealed(text: str) -> str:
    return text + _SEAL.format(hashlib.sha256(text.encode()).hexdigest()[:12])
