import shutil
import sys
import warnings
from pathlib import Path

import mock_server
import pytest
import tiny
import tiny_flashback
import torch
from hypothesis import settings

from tdvae_stories import StoryModel
from tdvae_stories.cli import main

settings.register_profile("quick", max_examples=150, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # tiny models gain nothing from more


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _seeded(monkeypatch, tmp_path_factory):
    monkeypatch.setattr("tdvae_stories.cli.score.user_cache_path", lambda _: tmp_path_factory.mktemp("cache"))
    torch.manual_seed(0)


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Run in an empty folder, as a new user."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))  # for the corpus cache; the Hub's has been located by now


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    """Stored, because training it afresh would give each processor a model of its own."""
    folder = shutil.copytree(Path(__file__).parent / "releases/v1/gpt2", tmp_path_factory.mktemp("tiny") / "gpt2")
    config = folder / "config.json"
    config.write_text(config.read_text().replace('_pdrop": 0.0', '_pdrop": 0.1'))
    return folder


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return tiny.write_corpus(tmp_path_factory.mktemp("corpus") / "stories.jsonl")


@pytest.fixture
def build(gpt2):
    """A tiny model with random story layers."""

    def build(*overrides):
        model = StoryModel(tiny.config(gpt2, *overrides)).eval()
        if model.memory is not None:
            torch.nn.init.normal_(model.memory.widen.weight, std=0.1)  # it starts at zero, which would hide faults
        return model

    return build


@pytest.fixture
def model(build):
    return build("memory.enabled=true")


@pytest.fixture
def criticised(build):
    """With a random critic."""
    return build("critic.enabled=true", "critic.width=8", "critic.state_width=4")


@pytest.fixture(scope="session")
def small():
    return StoryModel.from_pretrained("tdvae-small")


@pytest.fixture
def server():
    with mock_server.serving() as mock:
        yield mock


@pytest.fixture
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real corpora are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def bart(tmp_path_factory):
    """The folder of a tiny BART. A tiny BERT stands beside it."""
    torch.manual_seed(0)
    return tiny_flashback.write_models(tmp_path_factory.mktemp("tiny-flashback")) / "bart"


@pytest.fixture(scope="session")
def storylines(tmp_path_factory):
    return tiny_flashback.write_corpus(tmp_path_factory.mktemp("storylines") / "storylines.jsonl")


@pytest.fixture(scope="session")
def parser():
    pytest.importorskip("en_core_web_sm", reason="needs `python -m spacy download en_core_web_sm`")


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Standard output, or the message that the command failed with."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def cli(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["tdvae-stories", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        assert bool(ending.value.code) == fails, ending.value.code
        printed = capsys.readouterr()
        return (printed.err if isinstance(ending.value.code, int) else ending.value.code) if fails else printed.out

    return cli
