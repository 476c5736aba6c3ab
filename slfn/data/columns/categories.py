"""Grouping the spellings of a categorical column into categories, and numbering those that repeat."""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from slfn.data.columns.cells import FEW_VALUES, Cells

MAX_CATEGORIES = 100_000
SELDOM_REPEATED = "an identifier: its values seldom repeat"  # a reason for ignoring a column
_LEAST_COVERAGE = 0.1  # the share of rows that must have a value that repeats
_CASES = (str.lower, str.upper, str.title, str.capitalize, string.capwords)
# Three letters or more, unless all come in runs, as in the genotype AABB or the rating Aaa.
_WORD = re.compile(r"(?<![^\W_])(?!(?:(\w)\1+)++\b)([^\W\d_]{3,}|no|ok)(?![^\W_])", re.IGNORECASE)

Counts = dict[str, Counter[str]]  # for each column, the rows of each spelling


def count_spellings(column: pd.Series, missing: tuple[str, ...]) -> Counter[str]:
    """Count the rows of each spelling. A missing value is the empty one."""
    distinct = Cells.of(column, missing)
    counts = Counter[str]()
    for spelling, rows in zip(distinct.spellings.to_pylist(), distinct.counts.tolist(), strict=True):
        if rows:
            counts[spelling] += rows
    return counts


def merge_counts(first: Counts, second: Counts) -> Counts:
    """Add two chunks' counts. Past twice the limit the rarest spellings go, to keep memory bounded."""
    merged = {name: counts.copy() for name, counts in first.items()}
    for name, counts in merged.items():
        counts.update(second[name])
        if len(counts) > 2 * MAX_CATEGORIES:
            merged[name] = Counter(dict(counts.most_common(MAX_CATEGORIES)))
    return merged


def tidy(spelling: str) -> str:
    """Normalise what the eye cannot tell apart: the kind and number of spaces, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", spelling).split())


def usual_spellings(counts: Counter[str], exact: bool) -> dict[str, str]:
    """Map each spelling to the most frequent spelling of its category, or to itself if `exact`.

    Case tells the code CM7 from Cm7, but not the word Yes from yes.
    """
    if exact:
        return {spelling: spelling for spelling in counts}
    groups = defaultdict[str, dict[str, str]](dict)  # of the spellings that are alike, and each one tidied
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        tidied = re.sub(r"(?<=\w)\.$", "", tidy(spelling))
        groups[tidied.casefold()][spelling] = tidied
    usual: dict[str, str] = {}
    for group in groups.values():
        # A slip of the shift key on one row is no sign that case matters.
        repeated = [tidied for spelling, tidied in group.items() if counts[spelling] > 1]
        is_one_word = len(group) > 1 and all(map(_is_ordinary_word, repeated or group.values()))
        most_frequent: dict[str, str] = {}
        for spelling, tidied in group.items():
            usual[spelling] = most_frequent.setdefault("" if is_one_word else tidied, spelling)
    return usual


def _is_ordinary_word(text: str) -> bool:
    return bool(_WORD.search(text)) and any(case(text) == text for case in _CASES)


def category_codes(counts: Counter[str], rows: int, exact: bool) -> dict[str, int] | None:
    """Map spellings to codes from 0, the most frequent category first. None if the values seldom repeat.

    A singleton, which is a value on one row, gets no code: nothing can be learnt from it.
    """
    usual = usual_spellings(counts, exact)
    sizes = Counter[str]()
    for spelling, category in usual.items():
        sizes[category] += counts[spelling]
    kept = [category for category, size in sizes.items() if size > 1 or not category]
    kept = sorted(kept, key=lambda category: (-sizes[category], category))[:MAX_CATEGORIES]
    covered = sum(sizes[category] for category in kept if category)
    mostly_singletons = len(sizes) > FEW_VALUES and covered < _LEAST_COVERAGE * (rows - sizes[""])
    if not covered or (mostly_singletons and not exact):
        return None
    code_of = {category: code for code, category in enumerate(kept)}
    pairs = [(spelling, code_of[category]) for spelling, category in usual.items() if category in code_of]
    return dict(sorted(pairs, key=lambda pair: pair[1]))


def with_variants(codes: dict[str, int], missing_words: Iterable[str]) -> dict[str, int]:
    """Add the other usual spellings of each category, where they could mean no other category.

    The list is finite so that an export can hold it, and match exactly what Python matches.
    """
    meanings = defaultdict[str, set[int]](set)
    for spelling, code in codes.items():
        for variant in _variants(tidy(spelling)):
            meanings[variant].add(code)
    variants = {variant: min(meaning) for variant, meaning in meanings.items() if len(meaning) == 1}
    # Programs turn one spelling of a missing value into another: pandas reads NA and None as NaN.
    missing_words = list(missing_words)
    missing_code = next((codes[word] for word in missing_words if word in codes), None)
    missing = {} if missing_code is None else dict.fromkeys(missing_words, missing_code)
    return missing | variants | codes


def _variants(text: str) -> set[str]:
    if whole := re.fullmatch(r"(0|-?[1-9]\d*)(\.0)?", text):
        return {whole[1], f"{whole[1]}.0"}
    cased = {text, *(case(text) for case in _CASES if _WORD.search(text))}
    decomposed = {unicodedata.normalize("NFD", variant) for variant in cased}
    return cased | decomposed | {text.replace(" ", "\u00a0")}
