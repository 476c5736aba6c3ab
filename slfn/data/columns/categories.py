"""Which spellings are one level of a category, and which levels a model keeps."""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from slfn.data.columns.cells import Cells
from slfn.data.columns.profile import FEW_VALUES

MAX_CATEGORIES = 100_000
SELDOM_REPEATED = "an identifier or free text: its values seldom repeat"
_CASES = (str.lower, str.upper, str.title, str.capitalize, string.capwords)
# Three letters or more, unless all come in runs, as in the genotype AABB or the rating Aaa.
_WORD = re.compile(r"(?<![^\W_])(?!(?:(\w)\1+)++\b)([^\W\d_]{3,}|no|ok)(?![^\W_])", re.IGNORECASE)

Counts = dict[str, Counter[str]]  # for each column, the rows of each spelling


def count_spellings(column: pd.Series, missing: tuple[str, ...]) -> Counter[str]:
    found, counts = Cells.of(column, missing), Counter[str]()
    for spelling, rows in zip(found.spellings.to_pylist(), found.counts.tolist(), strict=True):
        if rows:
            counts[spelling] += rows
    return counts


def merge_counts(a: Counts, b: Counts) -> Counts:
    """Past twice the limit the rarest are forgotten, so that a column of identifiers takes bounded memory."""
    merged = {name: counts.copy() for name, counts in a.items()}
    for name, counts in merged.items():
        counts.update(b[name])
        if len(counts) > 2 * MAX_CATEGORIES:
            merged[name] = Counter(dict(counts.most_common(MAX_CATEGORIES)))
    return merged


def tidy(spelling: str) -> str:
    """Without what the eye cannot tell apart: the kind and number of spaces, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", spelling).split())


def usual_spellings(counts: Counter[str], exact: bool) -> dict[str, str]:
    """Each spelling's level, by its most frequent spelling. Case tells CM7 from Cm7, but not Yes from yes."""
    if exact:
        return {spelling: spelling for spelling in counts}
    alike = defaultdict[str, dict[str, str]](dict)
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        bare = re.sub(r"(?<=\w)\.$", "", tidy(spelling))
        alike[bare.casefold()][spelling] = bare
    usual: dict[str, str] = {}
    for group in alike.values():
        # A slip of the shift key on one row is no sign that case matters.
        telling = [bare for spelling, bare in group.items() if counts[spelling] > 1] or group.values()
        one_word = len(group) > 1 and all(map(_is_ordinary_word, telling))
        first: dict[str, str] = {}
        usual |= {
            spelling: first.setdefault("" if one_word else bare, spelling) for spelling, bare in group.items()
        }
    return usual


def _is_ordinary_word(text: str) -> bool:
    return bool(_WORD.search(text)) and any(case(text) == text for case in _CASES)


def category_codes(counts: Counter[str], rows: int, exact: bool) -> dict[str, int] | None:
    """Each kept spelling's code, the most frequent level first; None if the values seldom repeat.

    A value on one row is no level: nothing can be learnt from it, and it may be private.
    """
    usual, levels = usual_spellings(counts, exact), Counter[str]()
    for spelling, level in usual.items():
        levels[level] += counts[spelling]
    kept = [level for level, count in levels.items() if count > 1 or not level]
    kept = sorted(kept, key=lambda level: (-levels[level], level))[:MAX_CATEGORIES]
    covered = sum(levels[level] for level in kept if level)
    if not covered or (len(levels) > FEW_VALUES and not exact and covered < 0.1 * (rows - levels[""])):
        return None
    code_of = {level: code for code, level in enumerate(kept)}
    found = [(spelling, code_of[level]) for spelling, level in usual.items() if level in code_of]
    return dict(sorted(found, key=lambda pair: pair[1]))


def with_variants(codes: dict[str, int], gaps: Iterable[str]) -> dict[str, int]:
    """Also the other usual spellings of each level, where they could mean no other.

    The list is finite so that an export can hold it, and match exactly what Python matches.
    """
    meanings = defaultdict[str, set[int]](set)
    for spelling, code in codes.items():
        for variant in _variants(tidy(spelling)):
            meanings[variant].add(code)
    variants = {variant: min(own) for variant, own in meanings.items() if len(own) == 1}
    # Programs turn one spelling of a gap into another: pandas reads NA and None as NaN.
    gaps = list(gaps)
    stand_in = next((codes[word] for word in gaps if word in codes), None)
    return ({} if stand_in is None else dict.fromkeys(gaps, stand_in)) | variants | codes


def _variants(text: str) -> set[str]:
    if whole := re.fullmatch(r"(0|-?[1-9]\d*)(\.0)?", text):
        return {whole[1], f"{whole[1]}.0"}
    cased = {text, *(case(text) for case in _CASES if _WORD.search(text))}
    return cased | {unicodedata.normalize("NFD", own) for own in cased} | {text.replace(" ", "\u00a0")}
