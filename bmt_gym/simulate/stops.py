"""Scores a rejection rule at each trial's stop."""

import numpy as np

from ..fdr.rules import Rule
from ..jit import Bools, Records
from ..scenarios import Scenario


def rescore(
    rule: Rule, scenario: Scenario, stops: Records, truth: Records, trials: Records, frozen: Records
) -> Records:
    """The rule's rejections, in place of the `frozen` arms'. It sets the counts in `trials`.

    `stops` and `truth` have a row for each trial, which `frozen` numbers from 0. Frozen arms keep
    their times if the rule rejects them all; every other rejection comes at the stop.
    """
    found: Bools = np.zeros(stops.shape, np.bool_)
    tested = ~truth["is_control"][0]
    fdr, sides = scenario.fdr, len(scenario.assumptions.signs)
    found[:, tested] = [rule.apply(row[tested], fdr, sides=sides) for row in stops["log_e"]]
    is_true = truth["non_null"][: trials.size] & (truth["below"][: trials.size] == stops["below"])
    times = np.repeat(trials["pulls"][:, None], found.shape[1], axis=1)
    overruled = frozen["trial"][~found[frozen["trial"], frozen["arm"]]]
    kept = frozen[~np.isin(frozen["trial"], overruled)]
    times[kept["trial"], kept["arm"]] = kept["pull"]
    rejections = np.zeros(found.sum(), frozen.dtype)
    rejections["trial"], rejections["arm"] = where = np.nonzero(found)
    rejections["pull"] = times[where]
    rejections["origin"], rejections["truth"] = truth["origin"][where], is_true[where]
    rejections["below"] = stops["below"][where]
    trials["true"] = (found & is_true).sum(axis=1)
    trials["false"] = found.sum(axis=1) - trials["true"]
    return rejections[np.lexsort((rejections["pull"], rejections["trial"]))]
