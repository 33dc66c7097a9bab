"""Dask data that counts how often its chunks are computed."""

import collections
import uuid

import dask.array as da
import dask.dataframe as dd
import numpy as np


class Counted:
    """`data` is a NumPy array or a pandas frame, as chunks."""

    def __init__(self, whole, chunks=7):
        self._reads = reads = collections.Counter()
        ends = np.linspace(0, len(whole), chunks + 1).astype(int)

        def read(index, token=uuid.uuid4()):  # noqa: B008 (or Dask would reuse an equal source)
            reads[index] += 1
            return whole[ends[index] : ends[index + 1]]

        if isinstance(whole, np.ndarray):
            shape = tuple(np.diff(ends).tolist()), *((size,) for size in whole.shape[1:])
            self.data = da.map_blocks(
                lambda block_id: read(block_id[0]), chunks=shape, meta=whole[:0], dtype=whole.dtype
            )
        else:
            self.data = dd.from_map(read, range(chunks), meta=whole[:0], enforce_metadata=False)

    @property
    def reads(self):
        return self._reads.total()

    @property
    def passes(self):
        return max(self._reads.values(), default=0)
