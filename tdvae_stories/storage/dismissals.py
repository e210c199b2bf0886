"""The findings that a writer has dismissed. They are kept in a hidden file beside the draft, as hashes."""

import json
import re
from collections.abc import Collection
from pathlib import Path

from tdvae_stories.storage import outputs, versions


def dismissals_path(draft: Path) -> Path:
    draft = draft.expanduser().resolve()
    return draft.with_name(f".{draft.name}.dismissed")


def read_dismissed(draft: Path) -> set[str]:
    path = dismissals_path(draft)
    if not path.exists():
        return set()
    try:
        content = json.loads(path.read_bytes())
        return set(map(str, versions.DISMISSALS.upgraded(content, content["format_version"], str(path))["dismissed"]))
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise ValueError(f"{path} is damaged; delete it to see every finding again") from None


def write_dismissed(draft: Path, ids: Collection[str]) -> None:
    if bad := [name for name in ids if not re.fullmatch(r"[0-9a-f]{8}", name)]:
        raise ValueError(f"a finding's id is the eight characters in brackets after it, and not {bad[0]!r}")
    content = {"format_version": versions.DISMISSALS.version, "dismissed": sorted(ids)}
    outputs.DISMISSALS.write(dismissals_path(draft), json.dumps(content, indent=1) + "\n")
