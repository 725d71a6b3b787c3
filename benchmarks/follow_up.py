"""How often a verdict is wrong after a random follow-up, and how often a fair rule passes.

    python benchmarks/follow_up.py [--audits 400]

Each audit has 20,000 rows, and draws its own `follow_up_rows`, or 1,500 where it gives none.
"""

import argparse
import warnings

import numpy as np

from fair_ssl_pipeline import audit

ROWS, OVER = 20_000, 0.05 + 1e-6
# From the group, the decision and an unseen cause: how much likelier a row is to be blank.
CAUSES = {
    "Nothing": lambda s, d, unseen: np.ones(ROWS),
    "The group": lambda s, d, unseen: 1 + 0.5 * s,
    "The group and the decision": lambda s, d, unseen: 1 + 0.4 * (s & ~d),
    "Something unseen": lambda s, d, unseen: 1 + 0.8 * unseen,
}


def verdict(rng, cause, blank, gap, share=0.5, silent=0.0):
    """With `silent`, that share of the drawn refused people of one group gives no answer."""
    s, unseen = rng.random(ROWS) < share, rng.random(ROWS) < 0.5
    d = rng.random(ROWS) < 0.5 - 2 * gap * s * unseen
    odds = CAUSES[cause](s, d, unseen)
    is_blank = rng.random(ROWS) < blank * odds / odds.mean()
    size = audit(d, np.where(is_blank, np.nan, s)).follow_up_rows or 1500
    drawn = np.isin(np.arange(ROWS), rng.permutation(np.flatnonzero(is_blank))[:size])
    answers = drawn & ~(s & ~d & (rng.random(ROWS) < silent))
    return audit(d, np.where(is_blank & ~answers, np.nan, s), followed_up=drawn).verdict, size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=400)
    audits, rng = parser.parse_args().audits, np.random.default_rng(0)
    warnings.simplefilter("ignore")

    def passes(*given, **options):
        found, sizes = zip(*(verdict(rng, *given, **options) for _ in range(audits)), strict=True)
        plain, conditional = (found.count(each) / audits for each in ("pass", "conditional_pass"))
        return f"{plain:.1%} + {conditional:.1%} ({np.median(sizes):,.0f})"

    print("Plain + conditional passes (median rows drawn)")
    print(
        "| Blanks follow | Blank | Over the limit | The same, some silent | Fair | Fair, 1 in 4 |"
    )
    for cause in CAUSES:
        for blank in (0.2, 0.6):
            cells = [passes(cause, blank, OVER), passes(cause, blank, OVER, silent=0.2)]
            cells += [passes(cause, blank, 0), passes(cause, blank, 0, share=0.25)]
            print(f"| {cause} | {blank:.0%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
