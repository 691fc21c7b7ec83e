"""Each fault gets one line that names the file, the place and the fix, and nothing is written."""

import shutil

import pytest

from byre_cli.main import main

GOOD_ROW = "North/1 #2,2027-01-15 08:05:00,"


@pytest.fixture
def refused(files, tmp_path, capsys, monkeypatch):
    """Runs `byre fleet` on the good files, each with one text replaced, and returns the complaint."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, task=("", ""), data=("", "")):
        for name, change in (("task.toml", task), ("data.csv", data)):
            text = (files / name).read_text()
            assert change[0] in text
            (tmp_path / name).write_text(text.replace(*change, 1))
        try:
            status = main(["fleet", "task.toml", "--data", "data.csv", "--out", "run", *arguments])
        except SystemExit as exit_:
            status = exit_.code
        (line,) = capsys.readouterr().err.splitlines()
        assert status in (1, 2)
        assert not (tmp_path / "run").exists() or "--out" in line
        return line

    return run


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("size = 4", "size = "), "task.toml: Invalid value (at line 8"),
        (("size = 4", "sise = 4"), "task.toml, window.sise: no such setting; did you mean 'size'?"),
        (
            ("size = 4", "size = 999"),
            "task.toml, window.size: it should be less than or equal to 256, not 999",
        ),
        (('"5min"', "5"), 'task.toml, window.period: 5 is not a duration; write one such as "100ms"'),
        (('period = "5min"', ""), "task.toml: window.period is missing"),
        (("[34, 43]", "[43, 34]"), "task.toml, channels.temp.range: [43.0, 34.0] does not rise"),
        (("max = 39.5", "max = 103"), "task.toml, channels.temp: a limit, `usual` or `lookup` lies outside"),
        (('["mean"]', '["average"]'), "task.toml, channels.temp.features.0: it should be 'mean', 'std'"),
        (('["mean"]', '["deviation"]'), "channels.temp: its baseline needs `tolerance`"),
        (
            ("unit =", "bands_hz = [[1, 2]]\nunit ="),
            "task.toml, channels.temp: the band [1.0, 2.0] holds no frequency",
        ),
        (("[targets.ill]", ""), "task.toml, targets: this is missing"),
        (
            ("[table]", 'profile = "goats"\n[table]'),
            "task.toml: profile 'goats' is not a file; give a path, or one of: conditions, dairy",
        ),
        (("[channels.ph]", "[channels.acidity]"), "'acidity'"),
    ],
)
def test_a_wrong_task(refused, change, words):
    assert words in refused(task=change)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ((GOOD_ROW, GOOD_ROW + "warm"), "data.csv, line 3, column 'temp'"),
        ((GOOD_ROW, "North/1 #2,,"), "data.csv, line 3, column 'time': the cell is empty"),
        ((GOOD_ROW, ",2027-01-15 08:05:00,"), "data.csv, line 3, column 'farm': the cell is empty"),
        ((",0\n", ",maybe\n"), "column 'ill': 'maybe' is not a label; write 1 or 0"),
        (
            (GOOD_ROW, GOOD_ROW.replace(":05:", ":00:")),
            "another row has the same animal and time but a different value",
        ),
    ],
)
def test_a_wrong_table(refused, change, words):
    assert words in refused(data=change)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "privacy.epsilon=-1"], "task.toml with --set, privacy.epsilon: it should be greater than"),
        (["--set", "privacy.epsilon=false"], 'give a number, or "off"'),
        (["--set", "privacy.epsilom=1"], "did you mean 'epsilon'?"),
        (["--set", "channels.ph.range=[0, 1e39]"], "is beyond a node's numbers"),
        (["--set", "epsilon"], "write it as key=value"),
        (["--set", "strategy.name=best"], "there is no 'best'; use "),
        (["--set", "privacy.releases=['gradient']"], "training needs census, histogram, summary"),
        (["--set", "channels.temp.range=[93, 110]", "--set", "channels.temp.limits={}"], "check the unit"),
        (
            ["--set", "window.period=1s"],
            "readings are 5min apart, but the task's are 1s; use --set window.period=5min",
        ),
        (["--set", "table.node=ph", "--set", "channels.ph.column=acid"], "'acid'"),
        (["--rounds", "0"], "'0' is not a whole number from 1 to 1000"),
        (["--fault", "loss=2"], "with P from 0 to 0.9"),
        (["--holdout", "random"], "--holdout random: write time, animal"),
        (["--holdout", "time=2031-01-01"], "leaves nothing of data.csv for the test"),
        (["--at-least", "auc=0.9"], "add --holdout or --test"),
        (["--test", "absent.csv"], "absent.csv"),
    ],
)
def test_a_wrong_option(refused, arguments, words):
    assert words in refused(*arguments)


def test_a_run_is_replaced_only_when_asked_and_another_folder_never(refused, trained, tmp_path):
    shutil.copytree(trained[0], tmp_path / "run")
    assert "already holds a run" in refused()
    (tmp_path / "run" / "run.json").unlink()
    assert "is not empty" in refused("--overwrite")
    assert (tmp_path / "run" / "report.json").read_bytes() == (trained[0] / "report.json").read_bytes()


def test_score_names_a_wrong_run(trained, files, tmp_path, capsys):
    def complaint(run, out=tmp_path / "out.csv"):
        assert main(["score", str(run), "--data", str(files / "test.csv"), "--out", str(out)]) == 1
        return capsys.readouterr().err

    assert "is not a run" in complaint(tmp_path)
    assert "is the --data file" in complaint(trained[0], files / "test.csv")
    (tmp_path / "run.json").write_text('{"format": 99}')
    assert "newer Byre" in complaint(tmp_path)
    (tmp_path / "run.json").write_text("{")
    assert "is damaged" in complaint(tmp_path)
