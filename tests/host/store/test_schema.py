import sqlite3
from contextlib import closing

import pytest

from byre.store import farm_rows, schema
from byre.store.store import Store, open_for_reading


@pytest.fixture
def first_version(tmp_path, monkeypatch):
    path = tmp_path / "site.db"
    with monkeypatch.context() as patch, closing(sqlite3.connect(path)) as db:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        schema.migrate(db)
        db.execute("INSERT INTO nodes (name, farm) VALUES ('n1', 'hill')")
        db.commit()
    return path


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        return schema.version_of(db), list(db.iterdump())


def test_a_migration_that_fails_leaves_the_database_as_it_was(first_version, monkeypatch):
    before = contents(first_version)
    steps = ["CREATE TABLE extra (a); DELETE FROM nodes", lambda db: db.execute("SELECT nothing FROM extra")]
    with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError):
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, steps])
        Store(first_version)
    assert contents(first_version) == before
    with closing(Store(first_version)) as store:
        assert (schema.version_of(store.db), list(store.nodes())) == (len(schema.MIGRATIONS), ["n1"])


def test_an_older_database_is_read_without_being_changed(first_version):
    before = contents(first_version)
    with closing(open_for_reading(first_version)) as db:
        assert schema.version_of(db) == len(schema.MIGRATIONS)
        assert db.execute("SELECT farm FROM nodes").fetchone()["farm"] == "hill"
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            db.execute("DELETE FROM nodes")
    assert contents(first_version) == before


def test_every_table_about_farms_is_erased_when_one_leaves():
    query = """SELECT DISTINCT t.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.name IN ('farm', 'node', 'animal')"""
    with closing(Store(":memory:")) as store:
        assert {name for (name,) in store.db.execute(query)} == set(farm_rows.TABLES)
