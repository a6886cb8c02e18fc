"""People add up predicted counts and costs, so those must add up to the real total."""

from functools import partial

import numpy as np

from unbend.arrays import Floats
from unbend.columns.table import Chunk
from unbend.driver.family import Family
from unbend.driver.irls import Etas, Stream
from unbend.frames.rows import Encoder, Rows


def totalled(family: Family, eta: Etas, data: Rows | Stream) -> Family:
    """The family, having counted these rows. It takes a pass, since a sample's total is noisy."""
    if not family.keeps_total:
        return family
    if isinstance(data, Rows):
        return family.totalled(*_sums(family, eta, data).tolist())
    each = data.source.map(partial(_of_chunk, family, eta, data.encode))
    return family.totalled(*sum(each, np.zeros(2)).tolist())


def _of_chunk(family: Family, eta: Etas, encode: Encoder, chunk: Chunk) -> Floats:
    return _sums(family, eta, encode(chunk))


def _sums(family: Family, eta: Etas, rows: Rows) -> Floats:
    means = family.distribution(family.locate(rows.x, eta), eta).mean()
    return np.array([rows.y, means]) @ rows.repeats
