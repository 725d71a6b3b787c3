"""Write an invented lender's exports, for docs/lending.md: applications and prices."""

import numpy as np
import pandas as pd

PAST, NEW = 36_000, 200
OLD_CUTOFF = 620

rng, rows = np.random.default_rng(16), PAST + NEW
# As with BISG, a surname and an address give each applicant a chance of each race.
chances = rng.dirichlet([0.5, 0.3, 0.2], rows)
race = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
earning = rng.normal(np.array([0.25, -0.35, -0.1])[race], 0.95)
debt, years = rng.beta(2, 5, rows), rng.gamma(2, 3, rows)
arrears = rng.poisson(0.6, rows)
owns = rng.random(rows) < np.array([0.45, 0.2, 0.3])[race]
log_odds = 1.7 + 0.8 * earning - 6 * (debt - 0.28) + 0.14 * (years - 6) - 1.1 * arrears + 0.5 * owns
repaid = rng.logistic(size=rows) < log_odds
# The old score leans on income and housing, and overlooks the years in a job.
old = 0.9 * earning - 4 * (debt - 0.28) - 0.7 * arrears + 0.9 * owns + rng.normal(0, 0.7, rows)
old_score = (645 + 45 * old).round().astype(int)

table = pd.DataFrame(
    {
        "application": [f"A{number:06}" for number in range(1, rows + 1)],
        "income": np.round(42_000 * np.exp(0.35 * earning), -2),
        "debt_ratio": debt.round(2),
        "years_employed": np.where(rng.random(rows) < 0.05, np.nan, years.round(1)),
        "arrears": arrears,
        "housing": np.where(owns, "owns", "rents"),
        "purpose": rng.choice(["car", "home", "study", "other"], rows),
    }
)
table.tail(NEW).to_csv("new_applications.csv", index=False)

table["old_score"] = old_score
table[["p_white", "p_black", "p_other"]] = chances.round(4)
table["race"] = np.where(rng.random(rows) < 0.6, np.array(["white", "black", "other"])[race], None)
has_matured = (old_score >= OLD_CUTOFF) & (rng.random(rows) < 0.4)
table["status"] = np.where(has_matured, np.where(repaid, "repaid", "defaulted"), None)
table.head(PAST).to_csv("applications.csv", index=False)

# Officers add a margin to the price that the risk sets, and a higher one for Black borrowers.
price = 9 - 0.012 * (old_score - OLD_CUTOFF) + rng.normal(0.7 * (race == 1), 0.4)
table["decision"] = np.where(old_score >= OLD_CUTOFF, "approved", "declined")
table["apr"] = np.where(old_score >= OLD_CUTOFF, price.round(2), np.nan)
table.drop(columns=["p_white", "p_black", "p_other", "status"]).head(PAST).to_csv(
    "decisions.csv", index=False
)
