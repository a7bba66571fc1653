"""One fit, from a dataset to a model. The estimator and the command line both come here."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskfcm.execution.dataset import Dataset
from daskfcm.execution.sharing import SharedReads
from daskfcm.fit.assessing import assessed
from daskfcm.fit.choosing import best_of
from daskfcm.fit.diagnoses import advice_on_data, outlier_clusters, reason_for_m, warnings_about
from daskfcm.fit.fitted import Fit
from daskfcm.fit.levels import Levels
from daskfcm.fit.microclusters import AFTER_A_FIT, AFTER_AN_UPDATE, Microclusters
from daskfcm.fit.passes import AllRows, PassSummary, Read, StatisticsPass
from daskfcm.fit.preview import preview
from daskfcm.fit.problem import Problem
from daskfcm.fit.rehearsal import rehearsed
from daskfcm.fit.results.profile import Profiling
from daskfcm.fit.results.writing import RowWriter
from daskfcm.fit.scenes import fitted_levels
from daskfcm.fit.starting import Start, obstacle_to_updates
from daskfcm.fit.survey import survey
from daskfcm.fit.trust.stability import stability
from daskfcm.fit.validity import Totals, validity_indices
from daskfcm.kernels.tally import Tally
from daskfcm.solver.constants import LADDER
from daskfcm.solver.fuzzifier import count_merged
from daskfcm.solver.method import Solution
from daskfcm.solver.sample import Sample
from daskfcm.solver.search import search_size
from daskfcm.solver.solver import Solver
from daskfcm.solver.threads import on_threads
from daskfcm.solver.variant import Variant
from daskfcm.sources.base import Source
from daskfcm.variants.registry import Parameters


def fit(
    data: Dataset,
    parameters: Parameters,
    start: Start | None = None,
    for_store: bool = True,
    with_stability: bool = False,
    writer: RowWriter | None = None,
) -> Fit:
    """`start` is from `checks.check`. A fit `for_store` gathers what the store's profile needs.

    Given a `writer`, the last pass over a large input also writes the rows.
    """
    data.hold_if_small()
    rehearse = partial(fit, parameters=parameters, for_store=False)
    also = None if start else rehearsed(data, parameters, rehearse)
    found = survey(data, parameters, start.earlier.model if start and start.earlier else None, also)
    problem = Problem(found, start, np.result_type(*(source.dtype for source in data.sources)))
    reads = SharedReads(lambda work: data.reduce(work, f"Pass {data.n_passes + 1}"))
    source, tallies = data.sources[0], for_store or len(problem.counts) > 1
    levels = problem.earlier.model.levels if problem.earlier else fitted_levels(data.sources, found)
    writer = writer if data.is_large and len(problem.counts) == 1 else None
    candidates = {
        c: _Candidate(problem, source, levels, c, reads.read, tallies, writer)
        for c in problem.counts
    }
    solvers = [each.solver for each in candidates.values()]
    with on_threads(data.runner.own_threads):
        reads.run([partial(each.find_enough_rows, len(problem.scale)) for each in solvers])
        m = _shared_m(solvers) if parameters.m == "auto" else parameters.m
        fits = reads.run([partial(each.fit, m) for each in candidates.values()])
        best = best_of([assessed(replace(each, n_passes=data.n_passes), problem) for each in fits])
        if with_stability:
            best = replace(best, stability=stability(best.model, found).tolist())
        if not obstacle_to_updates(parameters, source):
            best = _remembering(best, problem, candidates[len(best.model.centers)].solver.sample)
    return replace(best, preview=preview(best.model, problem.few_rows)) if for_store else best


def _shared_m(solvers: list[Solver]) -> float:
    """Indices are comparable only at one m, so it is the largest that suits every candidate."""
    m = LADDER[0]
    for solver in reversed(solvers):
        m = solver.safe_m(below=np.nextafter(m, np.inf))
    return m


def _remembering(best: Fit, problem: Problem, sample: Sample) -> Fit:
    per_cluster = AFTER_AN_UPDATE if problem.earlier else AFTER_A_FIT
    centers = problem.frame.enter(best.model.centers)
    summary = Microclusters.of(sample, centers, problem.frame, per_cluster)
    rivals = tuple(replace(each, microclusters=summary) for each in best.rivals)
    # An update's totals count old rows too, which no validity index can revisit.
    totals = None if problem.earlier else best.totals
    return replace(best, microclusters=summary, rivals=rivals, totals=totals)


class _Candidate:
    """The fit for one number of clusters."""

    def __init__(
        self,
        problem: Problem,
        source: Source,
        levels: Levels | None,
        n_clusters: int,
        read: Read,
        tallies: bool,
        writer: RowWriter | None,
    ) -> None:
        self._problem, self._source = problem, source
        self._model = partial(problem.model, source, levels)
        parameters, found = problem.parameters, problem.survey
        self._rows = AllRows(
            read,
            found.prepare,
            problem.frame,
            parameters.random_state,
            n_remote=max(min(search_size(n_clusters), len(found.sample)) // 2, 1),
            threshold=found.threshold,
            row_weight=problem.row_weight,
            tallies=tallies,
            earlier=problem.stand_ins,
            rehearsal=found.rehearsal,
            write=partial(self._write, writer) if writer else None,
        )
        variant = parameters.kind.of(parameters, LADDER[0])
        tolerance = parameters.tolerance * problem.spread
        self.solver = Solver(
            self._rows, problem.sample, variant, n_clusters, problem.given, tolerance, parameters
        )

    def fit(self, m: float) -> Fit:
        problem, parameters, solver = self._problem, self._problem.parameters, self.solver
        variant, found = solver.solve(parameters.kind.of(parameters, m).rescaled(1 / problem.unit))
        n_merged = count_merged(solver.sample, found.centers, variant)
        m_helps = n_merged and m > LADDER[-1] and "merged centres" not in variant.remedies
        safe_m = solver.safe_m(below=m) if m_helps else None
        # The trial of m ran on few rows, whose noise can hold apart what all the rows merge.
        is_sweep = len(problem.counts) > 1
        if (
            safe_m
            and parameters.m == "auto"
            and not is_sweep
            and found.n_iter < parameters.max_iter
        ):
            return self.fit(safe_m)

        result = self._in_input_units(variant, found, self._rows.tally(found.centers, variant))
        warnings = list(warnings_about(result, n_merged, safe_m))
        result = replace(result, warnings=warnings, merged=n_merged > 0)
        if not is_sweep or result.totals is None:
            return result
        profile = self._rows.read(Profiling(self._rows.prepare, result.model))
        indices = validity_indices(result.model, result.totals, profile.membership_sums)
        sizes = profile.membership_sums.sizes
        return replace(result, indices=indices, sizes=sizes, n_noise=profile.n_noise)

    def _write(
        self, writer: RowWriter, centers: np.ndarray, variant: Variant, work: StatisticsPass
    ) -> PassSummary:
        """The silhouette needs the clusters' means and variances first, so it gets the sample's."""
        tally = self.solver.sample.tally(centers, variant)
        sizes = np.maximum(tally.weights.max(axis=1) / self._problem.row_weight, tally.sizes)
        tally = tally._replace(sizes=sizes.astype(np.int64))
        return writer.write_beside(self._model(variant.finished(centers), centers, tally), work)

    def _in_input_units(self, variant: Variant, solution: Solution, tally: Tally | None) -> Fit:
        problem, found, unit = self._problem, self._problem.survey, self._problem.unit
        model = self._model(variant, solution.centers, tally)
        order = problem.order(variant, solution.centers)
        objective = solution.objective * unit**2 - problem.excess
        weights = solution.statistics.weights[order].mean(axis=1)
        outliers = outlier_clusters(variant, weights / problem.row_weight)
        return Fit(
            model,
            objective,
            solution.n_iter,
            n_passes=0,  # the candidates share them, so `fit` counts them
            converged=solution.converged,
            m_reason=reason_for_m(model),
            warnings=[],
            advice=list(
                advice_on_data(self._source, found, problem.frame, problem.sample, outliers)
            ),
            outliers=outliers,
            precision=float(solution.step_lengths.max()) / problem.spread,
            totals=Totals(objective, weights, found.moments.total_weight),
            history=tuple(value * unit**2 - problem.excess for value in solution.history),
        )
