"""What the user promised, in sentences. The guarantee rests on all of it."""

from collections.abc import Iterator
from typing import Any

from ..provenance import Provenance
from .wording import either, figure, quoted


def promises(question: Any, provenance: Provenance) -> Iterator[str]:
    if provenance.test == "ranks":
        yield _capitalised(interchangeable(question))
        yield "Each block's members were chosen before any of its values was seen."
    else:
        yield from map(_capitalised, [*noise(question), corruption(question)])
        yield from _about_the_control(question, provenance)
    yield _about_errors(question, provenance)
    fixed = "the test, its settings and the weights" if provenance.names("weights") else ""
    yield f"The list of arms, {fixed or 'the test and its settings'} were fixed without these data."
    if excluded := provenance.names("exclude"):
        yield f"Leaving out {quoted(excluded)} did not depend on the results."
    if ignored := provenance.names("ignore"):
        yield f"No shared error goes with {quoted(ignored)}, which the checks passed over."
    yield "The table holds every measurement made, outliers and failures too, and each only once."


def interchangeable(question: Any) -> str:
    where = f" of the same {quoted(question.block)}" if question.block else ""
    side = {"above": ", or reads lower", "below": ", or reads higher"}.get(question.direction, "")
    return f"an arm with no effect is exchangeable with the controls{where}{side}"


def noise(question: Any) -> Iterator[str]:
    """Clauses, of which a test of a quantile has none."""
    if question.sigma is not None:
        sigma, order = figure(question.sigma), figure(question.moment)
        if question.sub_gaussian:
            yield f"the clean noise is sub-Gaussian with a scale of at most {sigma}"
        elif question.moment == 2:
            yield f"clean values have a standard deviation of at most {sigma}"
        else:
            yield (
                f"clean values have an absolute central moment of order {order} that is at most "
                f"{sigma} to the power {order}"
            )
    if question.bounds is not None:
        yield "clean values lie between {} and {}".format(*map(figure, question.bounds))


def corruption(question: Any) -> str:
    if question.epsilon == 0:
        return "no measurement is corrupted"
    manner = "perhaps depending on" if question.peeking else "regardless of"
    return (
        "each measurement is replaced by an arbitrary value with probability at most "
        f"{figure(question.epsilon)}, {manner} its clean value"
    )


def _about_the_control(question: Any, provenance: Provenance) -> Iterator[str]:
    if provenance.test == "groups":
        yield "No arm's mean drifts while the split of traffic changes."
    elif question.control is not None:
        yield "Each pair's members were chosen before any of its values was seen."
        if question.independent:
            yield "An arm's noise is independent of its control's."
    is_online = provenance.options.get("rule", "lond") in ("lond", "bonferroni")
    if provenance.names("experiment") and is_online:
        yield (
            "The order of the rows does not depend on their values, and each experiment's arms "
            "were listed before any could be found."
        )


def _about_errors(question: Any, provenance: Provenance) -> str:
    beyond = ", beyond that of their block" * (provenance.test == "ranks")
    if units := provenance.names("unit"):
        return f"An arm's rows share an error only if they have the same {either(units)}{beyond}."
    is_wide = len(provenance.names("value")) > 1
    is_one_unit = provenance.test == "ranks" and not question.independent
    if "count" in provenance.options or "successes" in provenance.options:
        return f"An arm's measurements share no error{beyond}, even those that one row counts."
    if is_wide and not is_one_unit:
        return f"An arm's measurements share no error{beyond}, even those in one row."
    return f"An arm's rows share no error{beyond}."


def _capitalised(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
