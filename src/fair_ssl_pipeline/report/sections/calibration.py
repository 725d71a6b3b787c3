"""Whether a model's probabilities can be taken at face value."""

from typing import Any

import numpy as np

from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.judging.coded import Decisions
from fair_ssl_pipeline.judging.estimates import weighted_rate
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.chart import DASHED, Chart, round_ticks
from fair_ssl_pipeline.report.section import Section
from fair_ssl_pipeline.report.style import MUTED

CALIBRATION_BINS = 10
MIN_BIN_ROWS = 20
TEMPLATE = """
<section id="calibration">
<h2>Calibration</h2>
{% if chart %}
<figure>{{ chart }}
<figcaption>The probability of <b>{{ settings.counted_label }}</b>,
on {{ sections.calibration | sum("rows") | plural("labeled row") }}, with 95% intervals.
On the dashed line, probabilities can be taken at face value.
{% if sections.approved_only is defined %}
It speaks for <a href="#approved">approved rows</a>.
{% endif %}</figcaption></figure>
{% else %}
<p>Not shown: it needs probabilities and more labeled rows.</p>
{% endif %}
</section>
"""


def calibration_bins(
    probability: Any,
    favourable: Any,
    weight: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> list[dict[str, Any]]:
    """Predicted against observed shares of the favourable outcome, with 95% limits.

    The arguments cover the labeled rows. With too few of them there are no bins.
    """
    predicted, observed = np.asarray(probability, dtype=float), np.asarray(favourable, dtype=bool)
    size = min(CALIBRATION_BINS, len(predicted) // MIN_BIN_ROWS)
    if size == 0 or np.isnan(predicted).any():
        return []
    # Tied probabilities share a bin, so the order of the rows cannot matter.
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, size) / size), predicted)
    rows = np.bincount(bins)
    rate = Rate(np.bincount(bins, observed), rows)
    if weight is not None or clusters is not None:
        coded = Decisions(observed.astype(int), bins, "", True, weight, clusters)
        rate = weighted_rate(bins == np.arange(len(rows))[:, None], coded)
    weights = np.ones(len(bins)) if weight is None else weight
    means = ratio(np.bincount(bins, predicted * weights), np.bincount(bins, weights))
    lower, upper = rate.limits(0.025)
    return [
        {
            "rows": int(rows[at]),
            "predicted": float(means[at]),
            "observed": float(rate.value[at]),
            "interval": [float(lower[at]), float(upper[at])],
        }
        for at in np.flatnonzero(rows >= MIN_BIN_ROWS / 2)
    ]


def view(audit: AuditRecord) -> dict[str, Any]:
    """The observed share of favourable outcomes against the predicted one."""
    if not (bins := audit["sections"]["calibration"]):
        return {"chart": None}
    ticks = round_ticks(0, 1, "{:.0%}")
    chart = Chart(
        "Predicted probability",
        "Observed share",
        (0, 1),
        (0, 1),
        x_ticks=ticks,
        y_ticks=ticks,
        plot_height=240,
    )
    chart.line([0, 1], [0, 1], MUTED, DASHED, width=1)
    predicted = [each["predicted"] for each in bins]
    chart.intervals(predicted, [each["interval"] for each in bins])
    chart.dots(predicted, [each["observed"] for each in bins])
    return {"chart": chart.svg()}


SECTION = Section("calibration", {"calibration": set()}, view=view, template=TEMPLATE)
