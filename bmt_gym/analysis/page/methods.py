"""A methods paragraph for the very test and rule that ran, with the works that it cites."""

from collections.abc import Iterator
from typing import Any

from ..wording import counted, figure, listed, quoted

# Each work, under the words that cite it.
WORKS = {
    "Benjamini and Hochberg 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false "
    "discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society, Series B, 57(1), 289–300.",
    "Hartog and Lei 2025": "Hartog, W. and Lei, L. (2025). Family-wise error rate control with "
    "e-values. arXiv:2501.09015.",
    "Huber 1964": "Huber, P. J. (1964). Robust estimation of a location parameter. The Annals of "
    "Mathematical Statistics, 35(1), 73–101.",
    "Ignatiadis, Wang and Ramdas 2024": "Ignatiadis, N., Wang, R. and Ramdas, A. (2024). E-values "
    "as unnormalized weights in multiple testing. Biometrika, 111(2), 417–439.",
    "Ramdas et al. 2023": "Ramdas, A., Grünwald, P., Vovk, V. and Shafer, G. (2023). "
    "Game-theoretic statistics and safe anytime-valid inference. Statistical Science, 38(4), "
    "576–601.",
    "Wang and Ramdas 2022": "Wang, R. and Ramdas, A. (2022). False discovery rate control with "
    "e-values. Journal of the Royal Statistical Society, Series B, 84(3), 822–852.",
    "Waudby-Smith and Ramdas 2024": "Waudby-Smith, I. and Ramdas, A. (2024). Estimating means of "
    "bounded random variables by betting. Journal of the Royal Statistical Society, Series B, "
    "86(1), 1–27.",
    "Xu and Ramdas 2024": "Xu, Z. and Ramdas, A. (2024). Online multiple testing with e-values. "
    "AISTATS. arXiv:2311.06412.",
    "Xu et al. 2025": "Xu, Z., Solari, A., Fischer, L., de Heide, R., Ramdas, A. and Goeman, J. "
    "(2025). Bringing closure to false discovery rate control: a general principle for multiple "
    "testing. arXiv:2509.02517.",
    "Xu, Wang and Ramdas 2024": "Xu, Z., Wang, R. and Ramdas, A. (2024). Post-selection inference "
    "for e-value based confidence intervals. Electronic Journal of Statistics, 18(1), 2292–2338.",
    "Zhou and Liu 2026": "Zhou, Z. and Liu, W. (2026). On the robustness of bandit multiple "
    "testing. AAAI.",
}
_FDR = "the false discovery rate at {level} or below"
_FWER = "the probability of any false discovery at {level} or below"
_E_BH = "the e-BH procedure (Wang and Ramdas 2022)"
# Each rule, and what it holds. On e-values, both forms of BH are e-BH.
_RULES = {
    **dict.fromkeys(("e-bh", "bh", "final-bh"), (_E_BH, _FDR)),
    "closed-e-bh": ("the closed e-BH procedure (Wang and Ramdas 2022; Xu et al. 2025)", _FDR),
    "e-holm": ("the e-Holm procedure (Hartog and Lei 2025)", _FWER),
    "lond": (
        "a form of e-LOND (Xu and Ramdas 2024) that takes the experiments in order, and shares "
        "each one's level equally between its arms",
        _FDR,
    ),
    "bonferroni": (
        "an online Bonferroni rule that gives the j-th experiment 6/(π²j²) of the level, shared "
        "equally between its arms",
        _FWER,
    ),
}


def assumptions(analysis: Any) -> Iterator[str]:
    """All that the guarantee rests on, as clauses."""
    options, beyond = analysis.options, ", beyond that of their block" * analysis.options.ranks
    yield from _of_the_test(analysis)
    if analysis.has_units:
        yield f"an arm's measurements share an error only within {_unit(options)}{beyond}"
    else:
        in_a_row = ", even those of one row" * (
            options.columns.has_counts or len(options.value) > 1
        )
        yield f"an arm's measurements share no error{beyond}{in_a_row}"
    yield "rows of different arms that share an error were all chosen before any of them was read"
    yield "the arms, the test, its settings and any weights were fixed without these data"
    if excluded := options.exclude + options.exclude_block:
        yield f"leaving out {quoted(excluded)} did not depend on the results"
    if options.ignore:
        yield f"no error or drift goes with {quoted(options.ignore)}, which the checks passed over"
    yield "the table holds every measurement made, outliers and failures too, and each only once"


def _of_the_test(analysis: Any) -> Iterator[str]:
    yield from analysis.wording.assumptions
    if analysis.p_values is not None:
        yield from last_look(analysis)
    if analysis.levels is not None:
        yield "the order of the rows does not depend on their values"
        yield "each experiment's arms were listed before any could be found"


def last_look(analysis: Any) -> Iterator[str]:
    """What an exact test adds to the assumptions."""
    rows = "the last round" if analysis.ending.earlier else "the experiment"
    yield f"the sizes in {rows} were fixed, and it was declared final, before any value was seen"
    beyond = ", but for their controls" * bool(analysis.options.control)
    yield f"different arms' measurements in it are independent{beyond}"


def _unit(options: Any) -> str:
    kinds = [f"one {quoted(column)}" for column in options.unit]
    is_row = options.row_units or (len(options.value) > 1 and not options.independent)
    return " or ".join(kinds) or ("one row" if is_row else "one well")


def methods(analysis: Any, versions: list[str]) -> str:
    sentences = [*_test(analysis), *guarantee(analysis)]
    return " ".join([*sentences, f"We used bmt-gym {listed(versions)}."])


def _test(analysis: Any) -> Iterator[str]:
    options, wording, arms = analysis.options, analysis.wording, counted(len(analysis.names), "arm")
    if analysis.experiments:
        arms += f" in {counted(len(set(analysis.experiments)), 'experiment')}"
    size = counted(int(analysis.counts.sum()), "difference" if options.pair else "measurement")
    in_place = ", taken together with its position on the plate" * options.fixed_layout
    each = "each of " * (len(analysis.names) > 1)
    yield f"For {each}{arms}{in_place}, we tested whether {wording.test}, from {size}."
    if options.fixed_layout:
        yield (
            "Positions were not shuffled, so a discovery may be an effect of its well. The error "
            "rate below is for arms in their wells, and does not hold for the arms alone."
        )
    yield f"We assumed {listed([f'that {clause}' for clause in _of_the_test(analysis)])}."
    bets = f"an e-process (Ramdas et al. 2023): a fixed mixture of bets on {wording.evidence}."
    if analysis.p_values is None:
        yield f"The evidence was {bets}"
    else:
        yield f"Each arm's p-value came from {wording.exact}."
        if analysis.ending.earlier:
            yield (
                "It used the last round alone, and was divided by the earlier rounds' e-value "
                f"(Ignatiadis, Wang and Ramdas 2024), from {bets}"
            )
    if analysis.has_units:
        counted_as = wording.units if analysis.p_values is None else "were ranked by their mean"
        yield f"An arm's measurements within {_unit(options)} {counted_as}."
    elif len(options.value) > 1:
        yield f"A row's values ({quoted(options.value)}) counted as independent measurements."
    if options.weights:
        yield f"The arms had prior weights, from {quoted(options.weights)}."


def guarantee(analysis: Any) -> list[str]:
    """The sentences on the rule and the intervals."""
    return [*_decisions(analysis), *_intervals(analysis)]


def _decisions(analysis: Any) -> Iterator[str]:
    level = figure(analysis.fdr)
    if analysis.question.direction == "both":
        yield "Each side had its own evidence, and a discovery on the wrong side counts as false."
    if analysis.p_values is not None:
        yield (
            "Discoveries were named at one last look, by the BH procedure (Benjamini and Hochberg "
            "1995), with a correction wherever a shared control could break it. Under the "
            f"assumptions, this holds {_FDR.format(level=level)}."
        )
        return
    if analysis.rule not in _RULES:
        yield (
            f"Discoveries were named by our own rule, {quoted(analysis.rule)}, at level {level}. "
            "The software makes no claim about its error rate."
        )
        return
    rule, holds = _RULES[analysis.rule]
    yield (
        f"Discoveries were named by {rule}. Under the assumptions, this holds "
        f"{holds.format(level=level)}, with any dependence between arms and whenever one stops."
    )


def _intervals(analysis: Any) -> Iterator[str]:
    if analysis.why_no_intervals or not analysis.rejected.any():
        return
    if analysis.levels is not None:
        yield "Intervals invert the same bets, at each arm's share of its experiment's level."
        return
    bets = "the same bets" if analysis.p_values is None else "e-processes on all the measurements"
    yield (
        f"The discoveries' intervals invert {bets}, and allow for selection by the e-BY "
        "procedure (Xu, Wang and Ramdas 2024), with a false coverage rate of at most "
        f"{figure(analysis.fdr)}."
    )
