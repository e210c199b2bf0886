import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "tdvae_stories"
BELOW_STORY_MODEL = {
    "text",
    "models",
    "generation",
    "config",
    "settings",
    "folder_format",
    "scoring",
    "model_folder",
    "durable",
    "progress",
    "continuation",
    "report",
}
MAY_IMPORT = {
    "text": set(),
    "models": set(),
    "report": set(),
    "study": {"text", "durable"},
    "generation": {"models", "text"},
    "story_model.py": BELOW_STORY_MODEL,
    "training": {*BELOW_STORY_MODEL, "story_model"},
    "evaluation": {*BELOW_STORY_MODEL, "story_model"},
    "flashback": {*BELOW_STORY_MODEL, "story_model", "training", "evaluation"},
}


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_run_one_way(part):
    files = [PACKAGE / part] if part.endswith(".py") else (PACKAGE / part).rglob("*.py")
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    imported = set(re.findall(r"(?:from|import) tdvae_stories(?:\.| import )(\w+)", source))
    assert imported and imported - {part} <= MAY_IMPORT[part]
