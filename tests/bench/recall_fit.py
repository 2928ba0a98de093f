"""Fits the ranking weights, and scores each folder with weights fitted on the others.

    python -m tests.bench.recall_fit DATA [--homes FOLDER] [--embeddings]

DATA holds <lang>/<name>/corpus.jsonl and queries.jsonl; see docs/memory.md.
"""

import argparse
import json
import tempfile
from datetime import UTC
from pathlib import Path

import numpy as np

from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from memory.importing import read_notes
from memory.ranking import WEIGHTS, WITH_MEANING
from memory.recall import Recall
from memory.settings import MemorySettings
from memory.store import Store


def cases(folder, home, embeddings):
    """For each query: its candidates' signals, and each one's share of the evidence."""
    store = Store(home, Secrets())
    store.add(read_notes(folder / "corpus.jsonl", OWNER_SCOPE, UTC))
    recall = Recall(store, UTC, MemorySettings(embeddings=embeddings))
    recall.embeddings.load()
    while recall.embed():
        pass
    for line in (folder / "queries.jsonl").read_text(encoding="utf-8").splitlines():
        query = json.loads(line)
        rows, signals = recall.weigh(recall.begin(OWNER_SCOPE, query["query"]))
        names = list(WITH_MEANING if embeddings else WEIGHTS)
        evidence = set(query["evidence"])
        shares = np.array([(row.id in evidence) / len(evidence) for row in rows])
        yield (
            names,
            np.array([signals.get(name, [0] * len(rows)) for name in names], dtype=float).T,
            shares,
        )


def fit(training):
    """Newton's method on a softmax ranking loss, with a little ridge."""
    training = [(signals, shares) for _, signals, shares in training if shares.any()]
    weights = np.zeros(training[0][0].shape[1])
    for step in range(12):
        slope, curve = 0.5 * weights, 0.5 * np.eye(len(weights))
        for signals, shares in training:
            scores = signals @ weights
            odds = np.exp(scores - scores.max())
            odds /= odds.sum()
            mean = odds @ signals
            slope += shares.sum() * mean - shares @ signals
            curve += shares.sum() * ((signals.T * odds) @ signals - np.outer(mean, mean))
        weights -= np.linalg.solve(curve, slope) * min(1, 0.1 + step / 8)
    return weights


def recalls(tested, weights):
    return [shares[np.argsort(-signals @ weights)[:10]].sum() for _, signals, shares in tested]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--homes", type=Path, help="keep the indexes here between runs")
    parser.add_argument("--embeddings", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        homes = args.homes or Path(scratch)
        folders = sorted(path.parent for path in args.data.glob("*/*/queries.jsonl"))
        found = {f: list(cases(f, homes / f.name, args.embeddings)) for f in folders}
    everything = [case for own in found.values() for case in own]
    names, fitted = everything[0][0], fit(everything)
    print({name: round(float(weight), 1) for name, weight in zip(names, fitted, strict=True)})
    shipped = np.array([(WITH_MEANING if args.embeddings else WEIGHTS)[name] for name in names])
    for language in sorted({folder.parent.name for folder in folders}):
        figures = {"candidates": [], "shipped": [], "fitted": [], "held out": []}
        for folder in (folder for folder in folders if folder.parent.name == language):
            others = fit([case for other in folders if other != folder for case in found[other]])
            figures["candidates"] += [shares.sum() for *_, shares in found[folder]]
            for name, weights in ("shipped", shipped), ("fitted", fitted), ("held out", others):
                figures[name] += recalls(found[folder], weights)
        print(language, {name: round(float(np.mean(v)), 3) for name, v in figures.items()})


if __name__ == "__main__":
    main()
