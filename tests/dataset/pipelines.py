"""Small datasets, and their contents as lists."""

import numpy as np

from lamina import dataset as ds


def numbers(count=10, name="x", **options):
    return ds.NumpySlicesDataset(np.arange(count), name, **(options or {"shuffle": False}))


def column(data, position=0):
    """One epoch."""
    return [row[position].tolist() for row in data.create_tuple_iterator(output_numpy=True)]
