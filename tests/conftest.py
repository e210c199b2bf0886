from pathlib import Path

import pytest
import tiny
import torch
from hypothesis import settings

from tdvae_stories import StoryModel

settings.register_profile("quick", max_examples=150, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # tiny models gain nothing from more


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    return tiny.write_gpt2(tmp_path_factory.mktemp("tiny") / "gpt2")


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


@pytest.fixture(scope="session")
def bundled():
    return StoryModel.from_pretrained()


@pytest.fixture
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real corpora are not beside this checkout")
    return folder
