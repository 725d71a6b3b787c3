"""FairScorecard: the table of points that comes nearest to FairClassifier's rule.

That rule gives each training row a *margin*: what selecting it gains in the objective, less the
price of what it does to the groups' rates. The card is a logistic model on binned features that
pays that margin for each row that it decides the other way. It must then meet the limits by its
own decisions. So the groups shape the points, and appear nowhere in the result.

**The files,** in the order of a fit:

    estimator.py    the public class, which gives the `FairProblem` a `PointsSolver`
    constraints.py  what the points must obey beside the limits: `monotone`
    features.py     each column as a few dozen *cells*: narrow ranges, or single values
    solver.py       one card for one aim, by these two steps:
    binning.py        joins the cells into bins, and drops the features that add nothing
    points.py         fits the bins' points under the limits, and again once they are whole
    card.py         the result, which adds up, gives reasons and is written as a table
    sql.py          the same as a query
"""
