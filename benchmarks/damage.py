"""Feed `load` damaged files: truncated, with a bit flipped, or edited and given a new checksum.

python -m benchmarks.damage [N_FILES] [--write]
"""

import collections
import copy
import hashlib
import json
import random
import sys
import tempfile
import warnings
from pathlib import Path

import emkit
from benchmarks.common import publish, setting
from tests.inference import zoo

ENDINGS = ["refused by load", "refused in use", "works", "fault"]
JUNK = [None, True, -1, 0, 1, 2, 3, 10**9, 10**30, 1e308, -0.5, "", "x", "Mixture", "load"]
JUNK += ["|O", "<f4", "<i8", "|b1", "<U9999999", [], {}, [2], [3, 2], [-1], [10**6, 10**6]]
JUNK += [{"float": "nan"}, {"tuple": []}, {"cells": ["a"], "shape": [10**9], "text": True}]


def truncated(content, rng):
    return content[: rng.randrange(len(content))]


def flipped(content, rng):
    spoilt = bytearray(content)
    spoilt[rng.randrange(rng.choice([90, len(content)]))] ^= 1 << rng.randrange(8)
    return spoilt


def edited(content, rng):
    """With one value in the header deleted, or replaced by junk or by another of its values."""
    first, _, text, blob = content.split(b"\n", 3)
    header = json.loads(text)
    (node, key), (other, other_key) = rng.choices(list(places(header)), k=2)
    node[key] = copy.deepcopy(rng.choice(JUNK) if rng.random() < 0.8 else other[other_key])
    if rng.random() < 0.15:
        del node[key]
    body = json.dumps(header).encode() + b"\n" + blob
    return b"%s\n%d %s\n%s" % (first, len(body), hashlib.sha256(body).hexdigest().encode(), body)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def use(fit, data):
    str(fit)
    fit.score(data)
    if hasattr(fit.model, "predict"):
        fit.predict(data)
    emkit.fit(fit.model, data, start=fit, tol=0, max_iter=1, workers=1, warn=False)


def ending(name, damage, number, path):
    """Anything but a working fit or one of emkit's own errors raises."""
    fit = zoo.fitted(name)
    emkit.save(fit, path)
    path.write_bytes(damage(path.read_bytes(), random.Random(number)))
    with warnings.catch_warnings(action="error"):
        try:
            loaded = emkit.load(path, fit.model if name in zoo.USERS else None)
        except emkit.DataError:
            return "refused by load"
        try:
            use(loaded, fit.data)
        except emkit.DataError, emkit.DegenerateError, emkit.MonotonicityError:
            return "refused in use"
    return "works"


def main(n_files):
    counts, names = collections.defaultdict(collections.Counter), list(zoo.ALL)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(n_files):
            name = names[number // 4 % len(names)]
            damage = (truncated, flipped)[number // 4 % 2] if number % 4 == 0 else edited
            try:
                found = ending(name, damage, number, Path(folder, "fit"))
            except Exception as error:
                print(f"{number} {name}: {type(error).__name__}: {error}"[:200], flush=True)
                found = "fault"
            counts[damage.__name__][found] += 1
    rows = [[kind, row.total(), *(row[end] for end in ENDINGS)] for kind, row in counts.items()]
    publish("damage", "endings", ["damage", "files", *ENDINGS], rows, setting())
    raise SystemExit(int(any(row["fault"] for row in counts.values())))


if __name__ == "__main__":
    main(int(next(filter(str.isdigit, sys.argv), 12_000)))
