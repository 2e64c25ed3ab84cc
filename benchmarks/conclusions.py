"""How often conclusions are false, and how often true ones are found: `python -m benchmarks.conclusions [RUNS]`."""

import sys

import pandas as pd

from tests.planted import World

WORLDS = {
    "": [
        World(tasks=2, criteria=30, judges=2, labels=40, error=0.1),
        World(tasks=8, criteria=15, judges=5, labels=360, error=0.01),
        World(tasks=12, criteria=20, judges=20, labels=200, error=0.5),
        World(tasks=20, criteria=10, judges=59, labels=200, error=0.2),
        World(tasks=40, criteria=25, judges=6, labels=3000, error=0.2),
        World(tasks=100, criteria=10, judges=2, labels=40, error=0.02),
        World(tasks=100, criteria=10, judges=3, labels=150, error=0.03),
    ],
    "suspect pairs labelled": [World(tasks=40, criteria=25, judges=3, labels=400, error=0.15, suspect=True)],
    "a judge favours b": [World(tasks=40, criteria=25, judges=2, labels=600, error=0.1, favour=0.4)],
    "the same, c unlabelled": [
        World(tasks=40, criteria=25, judges=2, labels=60, error=0.1, favour=0.4, unlabelled="c")
    ],
}

runs = int(sys.argv[1]) if len(sys.argv) > 1 else 100
rows = []
for note, worlds in WORLDS.items():
    for world in worlds:
        size = {"tasks": world.tasks, "judges": world.judges, "labels": world.labels, "error": 100 * world.error}
        rates = 100 * world.outcomes(range(runs)).astype(float).mean()
        rows.append(size | {"note": note} | rates.round(1).to_dict())
        print(rows[-1], file=sys.stderr)
print(pd.DataFrame(rows).to_markdown(index=False))
