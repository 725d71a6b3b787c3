"""Write an invented patient register, for docs/health.md. Given a sheet, play the reviewers."""

import sys

import numpy as np
import pandas as pd

PATIENTS, REVIEWED = 100_000, 2_000

rng = np.random.default_rng(18)
is_black = rng.random(PATIENTS) < 0.35
age, build, frailty = rng.normal(size=(3, PATIENTS))
smokes = rng.random(PATIENTS) < 0.2
sugar = 0.5 * build + 0.3 * age + rng.normal(0, 0.8, PATIENTS)
pressure = 0.4 * age + 0.3 * build + 0.3 * is_black + rng.normal(0, 0.8, PATIENTS)
log_odds = -3.9 + 1.2 * sugar + 0.7 * pressure + 0.5 * age + 0.7 * smokes + 0.4 * frailty

table = pd.DataFrame(
    {
        "patient": [f"P{number:06}" for number in range(1, PATIENTS + 1)],
        "age": (54 + 12 * age).clip(18, 95).round().astype(int),
        "bmi": (27 + 4 * build).round(1),
        "hba1c": np.where(rng.random(PATIENTS) < 0.05, np.nan, (5.8 + 0.6 * sugar).round(1)),
        "systolic": (128 + 14 * pressure).round().astype(int),
        "smoker": np.where(smokes, "smokes", "does not"),
        "race": np.where(is_black, "black", "white"),
        "kidney_disease": np.where(rng.logistic(size=PATIENTS) < log_odds, "yes", "no"),
    }
)

if len(sys.argv) > 1:
    sheet = pd.read_csv(sys.argv[1])
    for column in sheet.columns.intersection(["race", "kidney_disease"]):
        sheet[column] = sheet["patient"].map(table.set_index("patient")[column])
    sheet.to_csv(sys.argv[1], index=False)
else:
    table["race"] = table["race"].where(rng.random(PATIENTS) < 0.35)
    table["kidney_disease"] = table["kidney_disease"].where(rng.permutation(PATIENTS) < REVIEWED)
    table.to_csv("patients.csv", index=False)
