"""The ways to estimate the groups' rates. `evidence.py` picks those that a verdict rests on.

- `observed`: the known rows alone. Right when blanks are random, or follow the group alone.
- `adjusted`: all rows, through `completing`. Right when blanks follow X or the decision.
- `proxy`: probabilities in place of a group, which carry no guarantee.
"""
