"""What each node would get alone, and what pooling would give: on the same windows, with no privacy."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from byre.report.runs import Run
from byre.report.verdict import ALONE
from byre.windowed import Compiled
from byre_node.kernels.readings import TOP
from byre_node.privacy.history import History, minute_of
from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage
from byre_node.windowed.training.labels import Labels

_MOST_POOLED = 60_000  # windows, spread evenly
_AT_ONCE = 1 << 15  # windows, as a model makes several copies of those that it predicts


def training_windows(run: Run[Compiled], node: str) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The labelled windows on a node's flash."""
    task, storage = run.compiled.node, Storage(str(run.private(node) / "data"))
    ledger, labels = Ledger(storage, task, None), Labels(storage, task)
    history, outcomes = History(storage.folder("history"), task, ledger), labels.outcomes()
    rows = [
        unit[at : at + 1 + task.features]
        for unit in history.units(ledger.blocks())
        if labels.apply(unit, minute_of(unit), outcomes, len(outcomes), history.newest_minute)
        for at in labels.places
        if unit[at] < task.classes
    ]
    table = np.array(rows, dtype=np.uint16).reshape(len(rows), 1 + task.features)
    return with_gaps(table[:, 1:]), table[:, 0].astype(np.int64)


def with_gaps(features: NDArray[np.uint16]) -> NDArray[np.float32]:
    return np.where(features <= TOP, features, np.float32(np.nan))


class Baselines:
    """Trained on what the run's nodes stored. Nodes that were set aside are not pooled."""

    def __init__(self, run: Run[Compiled], aside: list[str]) -> None:
        yes_no = run.compiled.task.classes == 2
        data = {name: training_windows(run, node) for name, node in run.nodes.items() if name not in aside}
        data = {name: windows for name, windows in data.items() if len(windows[1])}
        self._alone = {name: fitted(logistic(), *windows, yes_no) for name, windows in data.items()}
        models = {"Pooled, logistic": logistic, "Pooled, boosting": boosting} if data else {}
        pooled: Any = data and pool(list(data.values()))
        self._pooled = {name: fitted(model(), pooled[0], pooled[1], yes_no) for name, model in models.items()}

    def predict(self, nodes: pd.Categorical, features: NDArray[np.uint16]) -> dict[str, Any]:
        """By method, the probability of yes or the class for each window."""
        if not self._alone:
            return {}
        owners = pd.Index(self._alone).get_indexer(nodes.categories)[nodes.codes]
        # A window of a node that had no history is given to the others in turn.
        owners = np.where(owners >= 0, owners, np.arange(len(nodes)) % len(self._alone))
        alone, models = np.zeros(len(nodes)), list(self._alone.values())
        for owner in pd.unique(owners):
            alone[owners == owner] = models[owner](features[owners == owner])
        return {ALONE: alone} | {name: model(features) for name, model in self._pooled.items()}


def pool(parts: list[tuple[NDArray[Any], NDArray[Any]]]) -> tuple[NDArray[Any], NDArray[Any]]:
    features, labels = (np.concatenate(each) for each in zip(*parts, strict=True))
    stride = 1 + len(labels) // _MOST_POOLED
    return features[::stride], labels[::stride]


def standardised(model: Any) -> Any:
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)


def logistic() -> Any:
    return standardised(LogisticRegression(max_iter=200))


def boosting() -> Any:
    return HistGradientBoostingClassifier(max_iter=60, max_depth=4, early_stopping=False, random_state=0)


def fitted(model: Any, features: NDArray[Any], labels: NDArray[Any], yes_no: bool) -> Callable[[Any], Any]:
    """A function of inputs that are like `features`, or as a node gives them."""
    seen = ~np.isnan(features).all(axis=0)
    if len(np.unique(labels)) < 2 or not seen.any():
        model, seen = DummyClassifier(), np.ones_like(seen)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(features[:, seen], labels)

    def predicted(part: NDArray[Any]) -> Any:
        part = (with_gaps(part) if part.dtype == np.uint16 else part)[:, seen]
        return model.predict_proba(part) @ (model.classes_ == 1) if yes_no else model.predict(part)

    return lambda inputs: np.concatenate(
        [np.zeros(0), *(predicted(inputs[at : at + _AT_ONCE]) for at in range(0, len(inputs), _AT_ONCE))]
    )
