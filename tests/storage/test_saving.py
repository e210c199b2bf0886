import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors.torch
import tiny
import torch
from huggingface_hub import errors
from tqdm import tqdm

from tdvae_stories import StoryModel
from tdvae_stories.storage import hub, model_folder

STORY = tiny.sentences(0)


@pytest.fixture
def saved(model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def weights_file(folder):
    (path,) = folder.glob("*.safetensors")
    return path


@pytest.mark.parametrize(
    "override",
    [
        "planner.kind=tdvae",
        "planner.kind=lstm",
        "planner.kind=transformer",
        "backbone.tuning=full",
        "backbone.tuning=lora",
    ],
)
def test_the_round_trip_changes_nothing(override, build, tmp_path):
    model = build(override, "memory.enabled=true")
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.01 * torch.randn_like(weight) * weight.requires_grad
    model.encoder.standardise.update(torch.randn(9, 16))
    model.save_pretrained(tmp_path)
    loaded = StoryModel.from_pretrained(tmp_path)
    assert loaded.score(STORY) == model.score(STORY)
    assert loaded.generate(STORY, 2, seed=0, mode="both") == model.generate(STORY, 2, seed=0, mode="both")


def test_a_frozen_backbone_is_not_copied(saved):
    assert not any(name.startswith("backbone") for name in safetensors.torch.load_file(weights_file(saved)))


def test_a_tuned_backbone_needs_nothing_outside_the_folder(gpt2, tmp_path):
    model = StoryModel(tiny.config(shutil.copytree(gpt2, tmp_path / "gpt2"), "backbone.tuning=full"))
    model.save_pretrained(tmp_path / "model")
    shutil.rmtree(tmp_path / "gpt2")
    text = "Zoë saw <|endoftext|> there. Nobody knew!"
    assert StoryModel.from_pretrained(tmp_path / "model").score(text) == model.score(text)


@pytest.mark.parametrize("failing_write", [0, 1])
def test_an_interrupted_save_leaves_the_previous_model(failing_write, saved, model, build, monkeypatch):
    writes, write_bytes = [], Path.write_bytes

    def interrupt(path, content):
        writes.append(path)
        write_bytes(path, content[: len(content) // 2] if len(writes) > failing_write else content)
        if len(writes) > failing_write:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        build("planner.kind=lstm").save_pretrained(saved)
    assert StoryModel.from_pretrained(saved).score(STORY) == model.score(STORY)


def test_saving_again_replaces_the_model_and_keeps_the_users_files(saved, build):
    (saved / "README.md").write_text("My card")
    (saved / "notes.txt").write_text("Mine")
    build("planner.kind=lstm").save_pretrained(saved)
    assert StoryModel.from_pretrained(saved).config.planner.kind == "lstm" and weights_file(saved)
    assert [(saved / name).read_text() for name in ("README.md", "notes.txt")] == ["My card", "Mine"]


def test_another_programs_model_is_neither_loaded_nor_overwritten(model, gpt2):
    with pytest.raises(ValueError, match="not a story model"):
        StoryModel.from_pretrained(gpt2)
    with pytest.raises(ValueError, match="would be overwritten"):
        model.save_pretrained(gpt2)


def edit_weights(folder, change):
    weights = {name: tensor.clone() for name, tensor in safetensors.torch.load_file(weights_file(folder)).items()}
    change(weights)
    weights_file(folder).unlink()
    safetensors.torch.save_file(weights, folder / "edited.safetensors")
    edit_config(folder, lambda config: config["files"].update(weights="edited.safetensors"))


def zero_the_tensors(folder):
    content = weights_file(folder).read_bytes()
    weights_file(folder).write_bytes(content[:-4000] + bytes(4000))


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: edit_weights(folder, lambda weights: weights.pop("planner.decoder.bias")), "1 missing"),
        (lambda folder: edit_weights(folder, lambda weights: weights.update(extra=torch.ones(1))), "1 unexpected"),
        (lambda folder: edit_config(folder, lambda config: config["planner"].update(width=8)), "misshapen"),
        (lambda folder: edit_config(folder, lambda config: config.update(format_version=99)), "version 99"),
        (lambda folder: edit_config(folder, lambda config: config.pop("encoder")), "lacks 'encoder'"),
        (lambda folder: weights_file(folder).write_bytes(b"half"), "weights file is damaged"),
        (zero_the_tensors, "weights file is damaged"),
        (lambda folder: weights_file(folder).unlink(), "safetensors"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json is damaged"),
        (lambda folder: (folder / "config.json").unlink(), "config.json"),
    ],
)
def test_a_damaged_folder_names_the_cause(damage, cause, saved):
    damage(saved)
    with pytest.raises(ValueError, match=cause):
        StoryModel.from_pretrained(saved)


def test_a_missing_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such model folder"):
        StoryModel.from_pretrained(str(tmp_path / "nothing"))


def test_a_hub_id_is_downloaded(saved, model, monkeypatch):
    monkeypatch.setattr(model_folder, "snapshot_download", lambda name, **_: {"someone/planner": saved}[name])
    assert StoryModel.from_pretrained("someone/planner").score(STORY) == model.score(STORY)


@pytest.mark.parametrize("override", ["planner.kind=own_planner:LastSentence", "encoder.kind=own_encoder:Letters"])
def test_a_folder_imports_no_code_unasked(override, build, tmp_path):
    model = build(override)
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="trust_planner_code"):
        StoryModel.from_pretrained(tmp_path)
    assert StoryModel.from_pretrained(tmp_path, trust_planner_code=True).score(STORY) == model.score(STORY)


def test_half_is_half_the_size_and_scores_nearly_alike(saved, model, tmp_path):
    model.save_pretrained(tmp_path / "half", half=True)
    assert 0.5 < weights_file(tmp_path / "half").stat().st_size / weights_file(saved).stat().st_size < 0.6
    rounded, exact = StoryModel.from_pretrained(tmp_path / "half").score(STORY).misfit, model.score(STORY).misfit
    assert rounded != exact and rounded == pytest.approx(exact, abs=0.02)


def test_several_writers_can_save_at_once(model, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.save_pretrained, [tmp_path] * 16))
    assert StoryModel.from_pretrained(tmp_path).score(STORY) == model.score(STORY)


def test_a_stored_model_is_plain_data(saved, monkeypatch):
    monkeypatch.setenv("SECRET", "hidden")
    edit_config(saved, lambda config: config["planner"].update(options={"note": "${oc.env:SECRET}"}))
    StoryModel.from_pretrained(saved).save_pretrained(saved)
    assert json.loads((saved / "config.json").read_text())["planner"]["options"] == {"note": "${oc.env:SECRET}"}


def test_a_changed_base_model_is_noticed(gpt2, tmp_path):
    base = shutil.copytree(gpt2, tmp_path / "gpt2")
    before = StoryModel(tiny.config(base))
    before.save_pretrained(tmp_path / "model")
    weights = safetensors.torch.load((base / "model.safetensors").read_bytes())
    (base / "model.safetensors").unlink()
    changed = {name: tensor * (1 + ("mlp" in name)) for name, tensor in weights.items()}
    safetensors.torch.save_file(changed, base / "model.safetensors", {"format": "pt"})
    with pytest.raises(ValueError, match="have changed"):
        StoryModel.from_pretrained(tmp_path / "model")
    assert StoryModel(tiny.config(base)).states_fingerprint() != before.states_fingerprint()


@pytest.mark.parametrize(("status", "cause"), [(404, "not found"), (403, "gated"), (500, "unreachable")])
def test_the_hubs_reason_is_passed_on(status, cause, monkeypatch):
    def refuse(name, revision, **_):
        error = OSError(revision)
        error.response = SimpleNamespace(status_code=status)
        raise errors.LocalEntryNotFoundError("no snapshot") from error

    monkeypatch.setattr(model_folder, "snapshot_download", refuse)
    with pytest.raises(FileNotFoundError, match=cause) as failure:
        StoryModel.from_pretrained("someone/planner", revision="v2")
    assert str(failure.value.__cause__.__cause__) == "v2"


def test_a_first_download_prints_one_true_line(gpt2, monkeypatch, capsys):
    def dry_run(name, tqdm_class=tqdm, dry_run=False, **_):
        tqdm_class(total=1, desc="[dry-run] Fetching").close()
        return [SimpleNamespace(filename="model.safetensors", file_size=size, will_download=True) for size in sizes]

    monkeypatch.setattr(hub, "snapshot_download", dry_run)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, **__: None)
    for sizes, line in (([250_000], "Downloading someone/tiny: 250kB, this time only\n"), ([], "")):  # noqa: B007
        hub.HUB._download("someone/tiny", None)
        assert capsys.readouterr().err == line


def test_weights_in_eight_bits_take_a_quarter_and_come_back_within_half_a_step(tmp_path):
    weights = {"wide": torch.randn(64, 512), "narrow": torch.randn(4096, 8), "bias": torch.randn(64)}
    (content,) = model_folder.weights_file(model_folder.in_eight_bits(weights), half=True).values()
    (tmp_path / "file").write_bytes(content)
    assert len(content) < 1.05 * sum(weight.numel() for weight in weights.values())
    back = {name: weight.float() for name, weight in model_folder.read_weights(tmp_path / "file").items()}
    torch.testing.assert_close(back, weights, rtol=0, atol=weights["narrow"].abs().max().item() / 200)
