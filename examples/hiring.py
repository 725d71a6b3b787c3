"""Write applicants.xlsx: an invented export of a vendor's scores and a voluntary form."""

import numpy as np
import pandas as pd

ROWS = 6_000
RACES = {
    "White": 0.47,
    "Hispanic or Latino": 0.2,
    "Black or African American": 0.18,
    "Asian": 0.135,
    "Two or more races": 0.015,
}

rng = np.random.default_rng(0)
is_woman = rng.random(ROWS) < 0.48
race = rng.choice(list(RACES), ROWS, p=list(RACES.values()))
years = rng.gamma(3, 2.5, ROWS).round()
# The vendor's score punishes a career break, which more of the women have had.
months_away = (rng.random(ROWS) < np.where(is_woman, 0.55, 0.1)) * rng.integers(3, 37, ROWS)
score = (62 + 0.8 * years - 0.9 * months_away + rng.normal(0, 10, ROWS)).clip(0, 100).round(1)


def on_the_form(answers: np.ndarray) -> pd.Series:
    """Some leave the question out, some decline it, and some type in capitals."""
    given, luck = pd.Series(answers), rng.random(ROWS)
    given = given.mask(luck < 0.05, given.str.upper())
    return given.mask(luck > 0.8, "I do not wish to answer").mask(luck > 0.88)


table = pd.DataFrame(
    {
        "Applicant ID": [f"A{number:05}" for number in range(1, ROWS + 1)],
        "Source": rng.choice(["Job board", "Referral", "Campus"], ROWS, p=[0.6, 0.25, 0.15]),
        "Years of experience": years,
        "Months out of work": months_away,
        "Fit score": pd.Series(score, dtype=object).mask(rng.random(ROWS) < 0.01, "n/a"),
        "Sex": on_the_form(np.where(is_woman, "Female", "Male")),
        "Race": on_the_form(race),
    }
)
# Women apply more often to the jobs that make fewer offers. Within a job, offers ignore sex.
job = np.minimum(rng.integers(0, 3, ROWS) + is_woman * (rng.random(ROWS) < 0.6), 2)
is_interviewed = rng.random(ROWS) < np.where(score >= 70, 0.9, 0.1)
is_offered = rng.random(ROWS) < np.array([0.6, 0.4, 0.2])[job]
table["Job"] = np.array(["Driver", "Analyst", "Designer"])[job]
table["Interview"] = np.where(is_interviewed, "yes", "no")
table["Offer"] = np.where(is_interviewed, np.where(is_offered, "yes", "no"), None)

with pd.ExcelWriter("applicants.xlsx") as book:
    table.to_excel(book, sheet_name="Export", index=False, startrow=2)
    book.sheets["Export"]["A1"] = "Screening results, January to December"
    book.sheets["Export"].append(["Exported by the applicant tracking system"])
