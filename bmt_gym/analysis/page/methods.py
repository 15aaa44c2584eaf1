"""A methods paragraph for the very test and rule that ran, with the works that it cites."""

from collections.abc import Iterator
from typing import Any

from .promises import corruption, interchangeable, noise
from .wording import counted, either, figure, listed, quoted

# Each work, under the words that cite it.
WORKS = {
    "Hartog and Lei 2025": "Hartog, W. and Lei, L. (2025). Family-wise error rate control with "
    "e-values. arXiv:2501.09015.",
    "Huber 1964": "Huber, P. J. (1964). Robust estimation of a location parameter. The Annals of "
    "Mathematical Statistics, 35(1), 73–101.",
    "Ramdas et al. 2023": "Ramdas, A., Grünwald, P., Vovk, V. and Shafer, G. (2023). "
    "Game-theoretic statistics and safe anytime-valid inference. Statistical Science, 38(4), "
    "576–601.",
    "Wang and Ramdas 2022": "Wang, R. and Ramdas, A. (2022). False discovery rate control with "
    "e-values. Journal of the Royal Statistical Society, Series B, 84(3), 822–852.",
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
_FWER = "the chance of any false discovery at {level} or below"
_E_BH = "the e-BH procedure (Wang and Ramdas 2022)"
# Each rule, and what it holds. On e-values, both forms of BH are e-BH.
_RULES = {
    **dict.fromkeys(("e-bh", "bh", "final-bh"), (_E_BH, _FDR)),
    "closed-e-bh": ("the closed e-BH procedure (Wang and Ramdas 2022; Xu et al. 2025)", _FDR),
    "e-holm": ("the e-Holm procedure (Hartog and Lei 2025)", _FWER),
    "lond": (
        "a form of e-LOND (Xu and Ramdas 2024) that takes the experiments in order, and shares "
        "each one's level equally between its variants",
        _FDR,
    ),
    "bonferroni": (
        "an online Bonferroni rule that gives the j-th experiment 6/(π²j²) of the level, shared "
        "equally between its variants",
        _FWER,
    ),
}


def methods(analysis: Any, version: str) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    tests = {"threshold": _against_a_threshold, "ranks": _by_ranks, "groups": _by_groups}
    sentences = [*tests[analysis.provenance.test](analysis), *_decisions(analysis)]
    text = " ".join([*sentences, *_intervals(analysis), f"We used bmt-gym {version}."])
    return text, [work for citation, work in WORKS.items() if citation in text]


def _against_a_threshold(analysis: Any) -> Iterator[str]:
    question, arms = analysis.question, counted(len(analysis.names), "arm")
    size, quantile = int(analysis.counts.sum()), question.quantile
    subject = {None: "mean", 0.5: "median"}.get(quantile) or f"{figure(quantile)}-quantile"
    if question.control is None:
        source = counted(size, "measurement")
    else:
        pair = quoted(analysis.provenance.names("pair"))
        subject += f" of its differences from the control {quoted(question.control)}"
        source = f"{counted(size, 'difference')} within the same {pair}"
    yield f"For each of {arms}, we tested whether the {subject} {_lies(analysis)}, from {source}."
    yield _assumed(question)
    if question.control is not None and question.independent:
        yield "An arm's noise was taken to be independent of its control's."
    bets = "the values" if quantile is None else "each value's side of the threshold"
    yield f"The evidence was an e-process (Ramdas et al. 2023): a fixed mixture of bets on {bets}."
    yield from _units(analysis, "counted once, by the mean of their evidence")


def _by_groups(analysis: Any) -> Iterator[str]:
    question, variants = analysis.question, counted(len(analysis.names), "variant")
    if analysis.experiments is not None:
        variants += f" in {counted(len(set(analysis.experiments)), 'experiment')}"
    yield (
        f"For each of {variants}, we tested whether its mean less that of the control "
        f"{quoted(question.control)} {_lies(analysis)}, with no pairing."
    )
    in_order = ["the rows' order is unrelated to their values"] * (analysis.levels is not None)
    yield _assumed(question, "no mean drifts while the split of traffic changes", *in_order)
    yield (
        "The evidence was an e-process (Ramdas et al. 2023): the joint wealth of a fixed mixture "
        "of bets on the variant and on the control, at the least favourable common mean."
    )
    yield from _units(analysis, "counted once, by the mean of their evidence")


def _by_ranks(analysis: Any) -> Iterator[str]:
    question, provenance = analysis.question, analysis.provenance
    side = "above or below" if question.direction == "both" else question.direction
    yield (
        f"For each of {counted(len(analysis.names), 'arm')}, we tested whether it ranks {side} "
        f"the controls ({quoted(question.control)}), from "
        f"{counted(int(analysis.counts.sum()), 'measurement')}."
    )
    yield f"We assumed that {interchangeable(question)}."
    yield (
        "The evidence was an e-process (Ramdas et al. 2023): a fixed mixture of bets on the ranks "
        "among the controls, each divided by its exact mean under exchangeability."
    )
    manner = "were ranked as one, by their mean and by their median, and the e-values averaged"
    yield from _units(analysis, manner)
    if len(values := provenance.names("value")) > 1 and not provenance.names("unit"):
        apart = "were taken as independent, and each ranked apart"
        yield f"A row's values ({quoted(values)}) {apart if question.independent else manner}."
    if (position := provenance.checks.get("position")) and position.finding:
        yield (
            "The controls differed by their position, so the guarantee that follows holds only if "
            "all positions were shuffled on every plate."
        )


def _lies(analysis: Any) -> str:
    if analysis.question.direction != "both":
        return f"is {analysis.question.direction} {figure(analysis.question.threshold)}"
    low, high = min(analysis.thresholds), max(analysis.thresholds)
    if low == high:
        return f"is above or below {figure(low)}"
    return f"is above {figure(high)} or below {figure(low)}"


def _assumed(question: Any, *more: str) -> str:
    model = " (contamination, after Huber 1964; Zhou and Liu 2026)" * (question.epsilon > 0)
    clauses = [*noise(question), *more, corruption(question) + model]
    return f"We assumed {listed([f'that {clause}' for clause in clauses])}."


def _units(analysis: Any, manner: str) -> Iterator[str]:
    provenance = analysis.provenance
    if units := provenance.names("unit"):
        yield f"An arm's measurements with the same {either(units)} {manner}."
    elif len(values := provenance.names("value")) > 1 and provenance.test != "ranks":
        yield f"A row's values ({quoted(values)}) counted as separate measurements."


def _decisions(analysis: Any) -> Iterator[str]:
    level, provenance = figure(analysis.fdr), analysis.provenance
    if analysis.question.direction == "both":
        yield "Each side had its own evidence, and a discovery on the wrong side counts as false."
    if weights := provenance.names("weights"):
        yield f"The arms had prior weights, from {quoted(weights)}."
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
    if getattr(analysis, "levels", None) is not None:
        yield "Intervals invert the same bets, at each variant's share of its experiment's level."
        return
    yield (
        "The discoveries' intervals invert the same bets, and allow for selection by the e-BY "
        "procedure (Xu, Wang and Ramdas 2024), with a false coverage rate of at most "
        f"{figure(analysis.fdr)}."
    )
