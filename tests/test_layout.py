"""What import-linter cannot see: imports by string, and by way of the package's own top."""

import re
from pathlib import Path

import tdvae_stories

PACKAGE = Path(tdvae_stories.__file__).parent


def test_no_module_hides_the_direction_of_an_import():
    # The exception is the text of a model card.
    hidden = re.compile(r"import_module|__import__|from tdvae_stories import (?!StoryModel\n    model)")
    assert [path for path in PACKAGE.rglob("*.py") if hidden.search(path.read_text("utf-8"))] == [
        PACKAGE / "__init__.py"
    ]
