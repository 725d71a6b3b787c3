"""All of the monitor's alarms together, on rows with features, outcomes and returning people.

    python benchmarks/monitor_rows.py [--years 60]

A night has 500 rows. For false alarms the gap is at the limit all year, and the share of bad
outcomes among the selected rises by the whole margin after a week. It is judged at the year's end,
which sees every crossing since its start.
"""

import argparse

import numpy as np
import pandas as pd

from fair_ssl_pipeline import Monitor

ROWS = 500


def night(rng, world, gap, bad, standing):
    s, online = rng.integers(2, size=(2, ROWS))
    luck, extra = rng.random(ROWS), {}
    if world == "Half of the people return":
        s[:250], luck[:250] = np.arange(250) % 2, standing
        extra["clusters"] = np.append(np.arange(250), rng.integers(1000, 2**50, 250))
    follows = world == "Blanks follow a feature"
    decided = luck < 0.45 + s * (gap + follows * 0.3 * (online - 0.5))
    groups = s.astype(float)
    if follows:
        groups[rng.random(ROWS) > 0.2 + 0.6 * online] = np.nan
        extra["X"] = pd.DataFrame({"online": online})
    y = np.where(decided, rng.random(ROWS) > bad, np.nan)
    return {"decisions": decided * 1, "sensitive_features": groups, "y_true": y, **extra}


def false_alarm(rng, world):
    monitor, standing = Monitor(), rng.random(250)
    for at in range(365):
        monitor.count(**night(rng, world, 0.05, 0.06 if at < 7 else 0.11, standing))
    return monitor.judge().alarm


def delay(rng, world, gap, bad):
    monitor, standing = Monitor(), rng.random(250)
    for _ in range(14):
        monitor.count(**night(rng, world, 0.02, 0.06, standing))
    later = (monitor.update(**night(rng, world, gap, bad, standing)) for _ in range(90))
    return next((at for at, state in enumerate(later, 1) if state.alarm), np.inf)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=60)
    years, rng = parser.parse_args().years, np.random.default_rng(0)
    print("| World | False alarms | Nights to a gap of 10 | To 20% bad | To 30% bad |")
    for world in ("Every group is known", "Blanks follow a feature", "Half of the people return"):
        false = sum(false_alarm(rng, world) for _ in range(years))
        changes = (0.1, 0.06), (0.02, 0.2), (0.02, 0.3)
        delays = [np.median([delay(rng, world, *each) for _ in range(21)]) for each in changes]
        print(
            f"| {world} | {false} of {years} | {' | '.join(f'{e:g}' for e in delays)} |", flush=True
        )


if __name__ == "__main__":
    main()
