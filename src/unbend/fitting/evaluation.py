"""New rows that come with their target: to score a model on, or to update it with."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from unbend.arrays import Encoded
from unbend.columns.table import Chunk
from unbend.driver.family import Family
from unbend.fitting.model import FittedModel
from unbend.frames.rows import Encoder
from unbend.passes.threads import merged
from unbend.predictive.scores import Scores
from unbend.tables.applying import watched
from unbend.tables.schema import Schema
from unbend.tables.source import Source


def encoder(
    schema: Schema, family: Family, roles: Mapping[str, str], unit: float | None = None
) -> Encoder:
    """Return the encoder for new rows, whose target may stand under another name."""
    target = replace(schema.target, name=roles["target"])
    bare = Encoder(target, schema.variables, roles.get("weights"), faults=family.faults)
    return replace(bare, index=schema.index, observation=schema.observation, divisor=unit or 1.0)


def scored(model: FittedModel, source: Source, roles: dict[str, str], level: float) -> Scores:
    schema = model.schema
    task = partial(_scores, model, encoder(schema, model.family, roles), level)
    return merged(watched(source, schema.variables, schema.encode, task, familiar=model.familiar))


def _scores(model: FittedModel, encode: Encoder, level: float, x: Encoded, chunk: Chunk) -> Scores:
    rows = encode(chunk)
    return Scores.of(model.predictive(x), rows.y, rows.repeats, level)
