import tomllib

import pytest

from byre.site.folder import create_site
from byre.task import load_task
from byre.task.loading import task_path


@pytest.mark.parametrize("name", ["ours.toml", "dairy.toml"])
def test_a_site_keeps_a_copy_of_its_tasks_profile_however_that_is_quoted(tmp_path, name):
    text = task_path("dairy-risk").read_text()
    assert 'profile = "dairy"' in text
    (tmp_path / name).write_text(text.replace('profile = "dairy"', "profile='dairy'  # as agreed\n#"))
    site = create_site(tmp_path / "site", str(tmp_path / name))
    assert site.compiled.task == load_task(tmp_path / name)
    copy = (site.folder / name).read_text()
    assert "# as agreed" in copy and (site.folder / tomllib.loads(copy)["profile"]).is_file()
