"""A converted calibration reads the spectrum as the original did, however that was fitted."""

import threading
from contextlib import closing

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from byre.errors import ByreError
from byre.report.trained import trained_outcome
from byre.site import pause
from byre.site.folder import create_site
from byre.task import compile_task, load_task
from byre_emulation.convert import from_pls
from byre_emulation.spectra.scoring import score
from byre_emulation.spectra.synthetic import synthetic_spectra
from support import wait_until
from support.spectra_rig import as_table

NIR = compile_task(load_task("milk-nir"))
SPECTRA = synthetic_spectra(NIR, 40)
TABLE = as_table(NIR, SPECTRA)
TARGETS, POINTS = ["fat", "protein", "lactose"], list(TABLE.columns[6:])
ORDERS = {"up": POINTS, "down": POINTS[::-1], "as text": sorted(POINTS)}
MODELS = {
    "pls": lambda: PLSRegression(6),
    "pipeline": lambda: make_pipeline(StandardScaler(), FunctionTransformer(np.diff), PLSRegression(6)),
    "search": lambda: GridSearchCV(PLSRegression(), {"n_components": [2, 6]}, cv=2),
    "ridge": lambda: Ridge(1e-5),
}


def convert(folder, model, saved="up", labels=True):
    TABLE[TARGETS * labels + ORDERS[saved]].to_csv(folder / "milk.csv", index=False)
    return from_pls(model, "milk-nir", folder / "milk.csv")


@pytest.mark.parametrize(
    ("kind", "fitted", "named", "saved", "labels"),
    [
        ("pls", "down", True, "down", False),
        ("pls", "down", False, "down", False),
        ("pls", "up", False, "down", True),
        ("pipeline", "down", False, "up", False),
        ("search", "as text", True, "up", False),
        ("ridge", "as text", False, "as text", True),
    ],
)
def test_the_points_go_in_as_they_were_fitted(tmp_path, kind, fitted, named, saved, labels):
    inputs = TABLE[ORDERS[fitted]].astype(float)
    model = MODELS[kind]().fit(inputs if named else inputs.to_numpy(), TABLE[TARGETS])
    converted = convert(tmp_path, model, saved, labels)
    run = converted.save(tmp_path / "run")
    assert trained_outcome(run).memory["ready"] and min(converted.agreement.values()) > 0.999
    assert r2_score(SPECTRA.labels, score(run, SPECTRA, lambda *_: None).values) > 0.9


def test_what_cannot_be_converted_is_refused(tmp_path):
    points, labels = TABLE[POINTS].astype(float), TABLE[TARGETS]
    bent = make_pipeline(StandardScaler(), FunctionTransformer(np.square), PLSRegression(6))
    elsewhere = points.rename(columns=lambda name: str(float(name) + 500))
    for model, saved, message in [
        (MODELS["pipeline"](), "up", "call its `fit` first"),
        (bent.fit(points, labels), "up", "not linear in the spectrum"),
        (PLSRegression(2).fit(elsewhere, labels), "up", "wavelengths from 1460.0 to 2190.0"),
        (Ridge().fit(points.to_numpy(), labels), "down", "nothing shows which the model takes"),
        (PLSRegression(2).fit(points, labels["fat"]), "up", "gives 1 values; the task needs fat, protein"),
    ]:
        with pytest.raises(ByreError, match=message):
            convert(tmp_path, model, saved, labels=False)


def test_installing_waits_for_a_served_site_to_pause(tmp_path):
    site = create_site(tmp_path / "site", "milk-nir")
    converted = convert(tmp_path, PLSRegression(6).fit(TABLE[POINTS].astype(float), TABLE[TARGETS]))
    installing = threading.Thread(target=converted.install, args=(site.folder,))

    def installed():
        with closing(site.store()) as store:
            return store.last_outcome(NIR.id)

    with pause.serving(site.folder):
        installing.start()
        wait_until(lambda: pause.is_wanted(site.folder))
        assert not installed()
    installing.join()
    assert installed()
