"""FairClassifier: the best rule that keeps the groups' rates together.

**The problem.** Row i has a `weight` w[i], which averages 1, the probability `outcome`[i] of the
favourable outcome, and a decision d[i]. A rate is a weighted mean of the decisions,
`d @ measured`[:, r]. The rates that must be alike form a *block*: one kind of rate (a *term*) in
the groups of one sensitive column, or of the intersections (a *grouping*). At a `threshold` t,

    maximise over d in [0, 1]    mean(w d (outcome - t))
    such that for each rate r    |d @ measured[:, r] - centre[block of r]| <= allowed[r] / 2

with each centre free, so that no two rates of a block differ by more than `allowed`. That is the
tolerance, or under `min_ratio` at most (1 - min_ratio) times the block's highest selection rate.
Every objective has a t at which it has this same optimum, and the search moves t there.

**The dual.** A rule cannot see `measured`, which uses the recorded outcomes and groups. It sees
`modelled`, the same weights from the features alone, and the rest is a constant `offset` =
d @ (modelled - measured). Give each rate a price λ, with the `prices` of a block adding up to 0:

    margin[i] = outcome[i] - t - rows (modelled[i] / w[i]) @ λ
    minimise over λ    mean(w softplus(margin)) + offset @ λ + allowed @ |λ| / 2 + ridge @ λ² / 2

and select the rows whose margin is above 0. The softplus has a `width` that is brought down
toward 0. The `ridge` is ours: it leaves ridge λ of a noisy rate's distance uncorrected. With a
`selection_rate`, t is one more price, and so is that of a `min_recall`, which scales the outcome.
Prices over the groups' `shares` are the rule's `shifts`. `class_solver.py` states the same for
three or more classes.

**The files,** in the order of a fit:

    estimator.py    the public class
    constrained.py  what it shares with FairScorecard: the input checks, and deciding by a rule
    columns.py      the sensitive columns and their probabilities, read and checked
    table.py        the training rows with those columns and their weights
    outcome.py      fits the outcome's model of `scores.py`: the user's classifier, or an
                    `ensemble.py` of `additive.py` and `trees.py`
    incumbent.py    extends that model to the rows that an older score declined
    training.py     learns the `groupings.py`, and poses the problem
    problem.py      `FairProblem`: `measured`, `modelled`, their noise, `recall.py` and a `Solver`
    tolerance.py    the tolerances to solve for, and the choice of "auto"
    threshold_solver.py, class_solver.py   for two classes and for more, by `dual.py`. The third
                    solver, of points, is in `methods/scorecard/`
    rule.py         their results, which decide
    checks.py       which rates have the rows to be constrained, and what a rule misses

From `problem.py` on, nothing knows of the estimator.
"""
