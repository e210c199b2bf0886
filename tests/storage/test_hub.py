"""Sharing a model, against a mock of the Hub."""

import shutil
from fnmatch import fnmatch
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest
import tiny
import tiny_flashback
import transformers
from huggingface_hub import HfApi

from tdvae_stories import StoryModel
from tdvae_stories.flashback import FlashbackModel
from tdvae_stories.storage import hub, model_folder, pretrained

STORY = tiny.sentences(0)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A folder that stands for one repository. Calls are checked against the signatures of the real client."""
    folder, client = tmp_path / "repository", create_autospec(HfApi)

    def create_repo(repo_id, *, exist_ok, **_):
        folder.mkdir(exist_ok=exist_ok)
        return SimpleNamespace(repo_id=repo_id)

    def upload_folder(*, folder_path, ignore_patterns, delete_patterns, **_):
        for path in folder.iterdir():
            if any(fnmatch(path.name, pattern) for pattern in delete_patterns):
                path.unlink()
        shutil.copytree(folder_path, folder, ignore=shutil.ignore_patterns(*ignore_patterns), dirs_exist_ok=True)
        return SimpleNamespace(commit_url="the commit")

    client.return_value.create_repo.side_effect = create_repo
    client.return_value.upload_folder.side_effect = upload_folder
    client.return_value.file_exists.side_effect = lambda repo_id, name: (folder / name).exists()
    monkeypatch.setattr(pretrained, "HfApi", client)
    download = create_autospec(model_folder.snapshot_download, return_value=folder)
    monkeypatch.setattr(model_folder, "snapshot_download", download)
    return SimpleNamespace(folder=folder, client=client, download=download)


def test_a_pushed_model_loads_by_its_id(model, repository):
    assert model.push_to_hub("someone/planner", token="secret", private=True) == "the commit"
    repository.client.assert_called_once_with(token="secret")
    assert repository.client.return_value.create_repo.call_args.kwargs["private"]
    assert StoryModel.from_pretrained("someone/planner").score(STORY) == model.score(STORY)
    assert sorted(path.suffix for path in repository.folder.iterdir()) == [".json", ".md", ".safetensors"]


def test_pushing_again_needs_leave_and_keeps_the_card(model, build, repository):
    model.push_to_hub("someone/planner")
    (repository.folder / "README.md").write_text("My card")
    other = build("planner.kind=lstm")
    with pytest.raises(FileExistsError):
        other.push_to_hub("someone/planner")
    other.push_to_hub("someone/planner", exist_ok=True)
    assert StoryModel.from_pretrained("someone/planner").score(STORY) == other.score(STORY)
    assert len(list(repository.folder.iterdir())) == 3 and (repository.folder / "README.md").read_text() == "My card"


@pytest.mark.parametrize("kind", [StoryModel, FlashbackModel])
def test_the_token_and_the_cache_reach_every_download_and_are_never_stored(
    kind, model, bart, repository, tmp_path, monkeypatch
):
    (model if kind is StoryModel else FlashbackModel(tiny_flashback.config(bart).model)).push_to_hub("someone/model")
    options, calls = {"token": "secret", "cache_dir": tmp_path / "cache", "local_files_only": True}, []
    for name in ("AutoModelForCausalLM", "AutoModelForSeq2SeqLM", "AutoTokenizer"):
        real = getattr(transformers, name).from_pretrained
        spy = lambda *names, real=real, **given: calls.append(given) or real(*names, **given)  # noqa: E731
        monkeypatch.setattr(getattr(transformers, name), "from_pretrained", spy)
    loaded = kind.from_pretrained("someone/model", **options)
    if kind is StoryModel:
        loaded.score(STORY)
    assert len(calls) == 2
    assert all(options.items() <= given.items() for given in [*calls, repository.download.call_args.kwargs])
    loaded.save_pretrained(tmp_path / "again")
    assert "secret" not in (tmp_path / "again" / "config.json").read_text() + repr(hub.Hub(**options))


def test_local_files_only_asks_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "snapshot_download", lambda *_, **__: pytest.fail("the Hub was asked"))
    with pytest.raises(ValueError, match="not in the cache"):
        StoryModel.from_pretrained("tdvae-small", cache_dir=tmp_path, local_files_only=True)
