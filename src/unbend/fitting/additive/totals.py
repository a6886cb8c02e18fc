"""People add up predicted counts and costs, so those must add up to the real total."""

from functools import partial

import numpy as np

from unbend.arrays import Floats
from unbend.columns.table import Chunk
from unbend.driver.family import Family
from unbend.driver.irls import Stream
from unbend.driver.predictor import Etas
from unbend.frames.rows import Encoder, Rows
from unbend.likelihoods.amounts import Amounts


def with_totals(family: Family, eta: Etas, data: Rows | Stream) -> Family:
    """Return the family with these rows counted. It takes a pass: a sample's total is noisy."""
    if not isinstance(family, Amounts):
        return family
    if isinstance(data, Rows):
        return family.with_totals(*_totals(family, eta, data).tolist())
    chunks = data.source.map(partial(_of_chunk, family, eta, data.encode))
    return family.with_totals(*sum(chunks, np.zeros(2)).tolist())


def _of_chunk(family: Family, eta: Etas, encode: Encoder, chunk: Chunk) -> Floats:
    return _totals(family, eta, encode(chunk))


def _totals(family: Family, eta: Etas, rows: Rows) -> Floats:
    return np.array([rows.y, family.predictive(rows.x, eta).mean()]) @ rows.repeats
