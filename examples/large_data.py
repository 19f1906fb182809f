"""One model on a mapped file, on batches, on a stream and on Dask."""

import tempfile
from pathlib import Path

import dask.array as da
import numpy as np

import emkit

rng = np.random.default_rng(0)
centres = np.array([[0, 0, 0, 0, 0, 0, 0, 0], [3, 0, 3, 0, 3, 0, 3, 0], [0, 3, 0, 3, 0, 3, 0, 3]])
model, n = emkit.GaussianMixture(3), 300_000


def show(name, fit, data):
    print(f"{name:12} {fit.score(data) / n:.5f} nats a row, weights {fit.params.weights.round(3)}")


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "x.npy")
    rows = centres[rng.choice(3, n, p=[0.5, 0.3, 0.2])] + rng.standard_normal((n, 8))
    np.save(path, rows.astype(np.float32))

    # A mapped file is read a block at a time, by the search and by every pass.
    x = np.load(path, mmap_mode="r")
    fit = emkit.fit(model, x, rng=0)
    show("mapped file", fit, x)

    # Batches are whatever a function yields, each time that it is called.
    def read():
        for first in range(0, n, 50_000):
            yield x[first : first + 50_000]

    show("batches", emkit.fit(model, emkit.Batches(read), start=fit), x)

    # A stream is seen once, as it arrives.
    stream = emkit.Stream(model, start=fit)
    for batch in read():
        stream.update(batch)
    show("stream", stream.fit, x)

    # Dask runs on the active client or, as here, on its local scheduler.
    collection = da.concatenate([da.from_array(batch, name=False) for batch in read()])
    on_dask = emkit.fit(model, collection, start=fit)
    show("Dask", on_dask, collection)
    labels = on_dask.predict(collection)  # lazy
    print("cluster sizes", da.bincount(labels, minlength=3).compute())
