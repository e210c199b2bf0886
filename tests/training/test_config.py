import pytest

from tdvae_stories import load_config
from tdvae_stories.flashback import load_flashback_config


def test_overrides_beat_the_file_which_beats_the_defaults(tmp_path):
    (tmp_path / "a.yaml").write_text("\ufeffplanner: {kind: lstm, width: 32}\ntrainer: {devices: 2}", encoding="utf-8")
    config = load_config(tmp_path / "a.yaml", ["planner.width=64", "training.learning_rate=1e-2"])
    assert (config.planner.kind, config.planner.width, config.training.learning_rate) == ("lstm", 64, 0.01)
    assert config.trainer["devices"] == 2 and config.encoder == load_config().encoder


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("planner.knd=lstm", "unknown setting planner.knd; did you mean planner.kind"),
        ("planer.kind=lstm", "unknown setting planer"),
        ("planner.kind=gru", "planner.kind should be"),
        ("planner.width=wide", "planner.width"),
        ("planner.width=0", "planner.width should be greater than 0"),
        ("training.learning_rate=.nan", "learning_rate"),
        ("training.parts=[plannr]", "plannr"),
        ("encoder.heads=5", "multiple"),
        ("encoder.dropout=1.5", "dropout"),
        ("planner.kind", "looks like"),
        ("planner=3", "planner.*dict"),
        ("data.weights=[1,", "YAML"),
        ("format_version=99", "version 99"),
        ("training.parts=[planner,critic]", "trains alone"),
    ],
)
def test_bad_settings_name_the_cause(override, cause):
    with pytest.raises(ValueError, match=cause):
        load_config(None, [override])


def test_a_shipped_config_loads_by_name_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        load_config("paper/tdvae").encoder.width == 1024
        and load_flashback_config("flashback/rocstories").model.tuning == "full"
    )
    with pytest.raises(FileNotFoundError, match="paper/lstm"):
        load_config("paper/gru")
