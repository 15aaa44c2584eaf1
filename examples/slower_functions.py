"""Which of 30 functions did a rewrite make over 2% slower? `python examples/slower_functions.py`

Each call times the old and the new version back to back, in a random order, and returns the ratio.
The order cancels any advantage of going first, and the median ignores the machine's hiccups.
"""

import random
import timeit

import bmt_gym

SETUP = """
import collections, functools, heapq, itertools, json, math, operator, re, statistics
xs = [n * 7919 % 1009 for n in range(300)]
words = [f"word{n % 40}" for n in xs]
text, table = " ".join(words), dict(enumerate(words))
"""
# Each function's body, before and after the rewrite.
REWRITES = {
    "total": ("sum(xs)", "functools.reduce(operator.add, xs)"),
    "squares": ("[x * x for x in xs]", "[x**2 for x in xs]"),
    "as_text": ("list(map(str, xs))", "[f'{x}' for x in xs]"),
    "largest": ("max(xs)", "sorted(xs)[-1]"),
    "top_three": ("sorted(xs)[-3:]", "heapq.nlargest(3, xs)[::-1]"),
    "mean": ("sum(xs) / len(xs)", "statistics.fmean(xs)"),
    "median": ("statistics.median_high(xs)", "sorted(xs)[len(xs) // 2]"),
    "reverse": ("xs[::-1]", "list(reversed(xs))"),
    "copy": ("list(xs)", "xs.copy()"),
    "distinct": ("set(words)", "{*words}"),
    "in_order": ("list(dict.fromkeys(words))", "list({w: 0 for w in words})"),
    "tally": ("{w: words.count(w) for w in set(words)}", "collections.Counter(words)"),
    "split": ("text.split()", "text.split(' ')"),
    "tokens": ("text.split()", "re.findall(r'\\S+', text)"),
    "join": ("' '.join(words)", "' '.join(w for w in words)"),
    "upper": ("[w.upper() for w in words]", "text.upper().split()"),
    "rename": ("re.sub('word', 'term', text)", "text.replace('word', 'term')"),
    "prefix": ("[w[:5] == 'word1' for w in words]", "[w.startswith('word1') for w in words]"),
    "evens": ("[x for x in xs if x % 2 == 0]", "[x for x in xs if not x % 2]"),
    "halves": ("[x // 2 for x in xs]", "[x >> 1 for x in xs]"),
    "roots": ("[x**0.5 for x in xs]", "[math.sqrt(x) for x in xs]"),
    "any_negative": ("any(x < 0 for x in xs)", "min(xs) < 0"),
    "steps": ("[b - a for a, b in zip(xs, xs[1:])]", "[b - a for a, b in itertools.pairwise(xs)]"),
    "dot": ("sum(a * b for a, b in zip(xs, xs))", "sum(map(operator.mul, xs, xs))"),
    "flatten": ("sum([xs] * 8, [])", "list(itertools.chain(*[xs] * 8))"),
    "lookup": ("[table[n] for n in range(300)]", "[table.get(n) for n in range(300)]"),
    "invert": ("{v: k for k, v in table.items()}", "dict(zip(table.values(), table))"),
    "merge": ("{**table, 0: ''}", "table | {0: ''}"),
    "by_length": ("sorted(words, key=len)", "sorted(words, key=lambda w: len(w))"),
    "encode": ("json.dumps(xs)", "json.dumps(xs, sort_keys=True)"),
}
NAMESPACE = {}
exec(SETUP, NAMESPACE)


def slowdown(timers):
    seconds = {timer: timer.timeit(10) for timer in random.sample(timers, 2)}
    return seconds[timers[1]] / seconds[timers[0]]


def slower(rewrites, budget=6000):
    arms = {
        name: [timeit.Timer(body, globals=NAMESPACE) for body in bodies]
        for name, bodies in rewrites.items()
    }
    # One call in a hundred may be spoilt in any way at all.
    assumptions = bmt_gym.Assumptions(threshold=1.02, quantile=0.5, epsilon=0.01)
    return bmt_gym.discover(slowdown, arms, assumptions, budget=budget)


if __name__ == "__main__":
    print(slower(REWRITES))
    print(
        "With identical code:",
        slower({name: (old, old) for name, (old, _) in REWRITES.items()}).discoveries,
    )
