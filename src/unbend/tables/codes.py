"""Find a table's codes for missing, such as -999, for any analysis of it."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from unbend.columns.labels import Label
from unbend.columns.missing import CODES, na_is_a_label
from unbend.tables.source import Source
from unbend.tables.survey import Survey

_CODES = frozenset(CODES.tolist())


def surveyed(
    source: Source, seed: int, most_levels: int, size: int | None = None
) -> tuple[Source, Survey]:
    """Return the source with its codes as missing, and a survey of that."""
    survey = source.survey(seed, most_levels, size)
    ends = {name: (tally.lowest[0], tally.highest[0]) for name, tally in survey.tallies.items()}
    labels = {name: tally.labels for name, tally in survey.tallies.items()}
    clean = without_codes(source, ends, labels)
    return clean, survey if clean is source else clean.survey(seed, most_levels, size)


def without_codes(
    source: Source,
    ends: Mapping[str, Collection[float]] | None = None,
    labels: Mapping[str, Collection[Label]] | None = None,
) -> Source:
    """Return the source with its codes as missing, or the source itself if it has none.

    A code lies at an end of its column, so where the `ends` are known most columns need no pass.
    """
    learned, marks = source.table.learned, source.screen.marks
    kinds = {k: kind for k, kind in source.kinds.items() if k not in learned.as_written}
    numbers = [k for k in kinds if kinds[k] == "number" and not (marks and marks.name == k)]
    if ends is not None:
        numbers = [name for name in numbers if not _CODES.isdisjoint(ends.get(name, ()))]
    ranges = source.table.ranges(numbers) if numbers else {}
    codes: dict[str, tuple[Label, ...]] = {
        k: span.codes for k, span in ranges.items() if span.codes
    }
    for name, found in (labels or {}).items():
        if name in kinds and "NA" in found and not na_is_a_label(found):
            codes[name] = ("NA",)
    return replace(source, table=source.table.as_at(learned.with_codes(codes))) if codes else source
