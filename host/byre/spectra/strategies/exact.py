"""Exact federated PLS: the pooled model without pooling."""

from byre.coordinator.phases import Steps
from byre.spectra import basis as bases
from byre.spectra.federation import measure_space
from byre.spectra.fitting import Fitting
from byre.spectra.noisy import fit_noisily
from byre.spectra.pls import Choice, fit_exactly
from byre.spectra.reduced import fit_reduced
from byre.spectra.rows import Row, pack_model


class Strategy(Fitting):
    kind = "pls"

    def fit(self) -> Steps[tuple[bytes, list[Choice]]]:
        fleet, spectrum = self.fleet, self.task.spectrum
        if budget := self.compiled.budget:
            basis, fits = yield from fit_noisily(fleet, budget - fleet.spent)
            outputs = [fit.predictor(basis) for fit in fits]
            model = pack_model(self.compiled.id, basis.rows(), bases.USUAL_THRESHOLD, outputs)
            return model, [Choice(len(basis), [])] * len(fits)
        space = yield from measure_space(fleet, spectrum.scale)
        folds: list[Row] = []
        if spectrum.pca_error:
            basis = yield from bases.principal_components(fleet, space, spectrum.pca_error)
            fits = yield from fit_reduced(fleet, basis, len(basis))
            results = [(fit.predictor(basis), fit.choice) for fit in fits]
            self.memory["pcs"] = len(basis)
        else:
            results, folds = yield from fit_exactly(fleet, space)
        probes = (yield from bases.probes(fleet, space)).rows()
        yield from fleet.project(probes)
        threshold = yield from bases.threshold(fleet, len(probes))
        outputs = [row for row, _ in results]
        model = pack_model(self.compiled.id, probes, threshold, outputs, folds * self.compiled.sends_folds)
        return model, [choice for _, choice in results]
