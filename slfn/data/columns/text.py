"""Finding the columns that hold free text, and counting the n-grams of their cells."""

import unicodedata
from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slfn.data.columns import cells
from slfn.data.columns.cells import FEW_VALUES
from slfn.data.columns.origin import Origin

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_CHARACTERS = 10_000  # that are read of one cell
_EXAMINED_SPELLINGS = 1000
_RARE_ROWS, _LEAST_RARE_SHARE = 10, 0.01
_LEAST_PHRASE_SHARE = 0.1

# Each of these characters is about as much as a word. Other scripts without spaces rely on letter n-grams.
_SYLLABLE = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_SYMBOL = r"[^\pL\pM\pN\s]"
_SERIAL = r"\b(?:[0-9a-f]{2,4}[\s:-]){3,}[0-9a-f]{2,4}\b|\S*\d\S*"  # hexadecimal bytes, a number or a code
_PHRASE = rf"[\pL\pM]{{2}}\S*\s.*\pL|\pL\S*\s.*[\pL\pM]{{2}}|{_UNSPACED}{{2}}"


def is_free_text(name: str, counts: Counter[str], origin: Origin) -> bool:
    """Say whether a categorical column is to be read as text too, given the rows of each spelling.

    It is if the user names it, or if its rare values are phrases that differ by more than a serial number.
    """
    if name in origin.free_text:
        return True
    if origin.readings[name].exact or len(counts) <= FEW_VALUES:
        return False
    rare = [spelling for spelling, rows in counts.items() if spelling and rows < _RARE_ROWS]
    if sum(counts[spelling] for spelling in rare) < _LEAST_RARE_SHARE * (counts.total() - counts[""]):
        return False
    step = 1 + len(rare) // _EXAMINED_SPELLINGS
    examined = _normalised(list(islice(rare, 0, None, step)))
    examined = pc.replace_substring_regex(examined, rf"({_UNSPACED}+)", r" \1 ")
    words = pc.replace_substring_regex(examined, _SERIAL, "")
    phrases = words.filter(cells.matches(words, f"(?s){_PHRASE}"))
    has_variety = len(phrases.unique()) > min(FEW_VALUES, len(examined) / 2)
    return has_variety and len(phrases) >= _LEAST_PHRASE_SHARE * len(examined)


def ngram_counts(texts: list[str], buckets: int) -> "csr_array":
    """Count each text's word 1- and 2-grams and letter 3- and 4-grams, hashed into so many buckets."""
    from scipy.sparse import csr_array  # these are slow to import, and most tables have no text
    from sklearn.feature_extraction.text import HashingVectorizer

    spaced = pc.replace_substring_regex(_normalised(texts), f"({_SYLLABLE}|{_SYMBOL})", r" \1 ")
    hashing = {"n_features": buckets, "norm": None, "alternate_sign": False, "dtype": np.float32}
    hashing["lowercase"] = False
    by_word = HashingVectorizer(tokenizer=str.split, token_pattern=None, ngram_range=(1, 2), **hashing)
    word_ngrams = csr_array(by_word.transform(spaced.to_pylist()))

    # Letter n-grams end with their word, so each distinct word is hashed only once.
    word_lists = pc.utf8_split_whitespace(spaced)
    words = word_lists.flatten().dictionary_encode()
    entries = np.ones(len(words), np.float32), words.indices.to_numpy(), word_lists.offsets.to_numpy()
    occurrences = csr_array(entries, shape=(len(texts), len(words.dictionary)))
    by_letter = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), **hashing)
    return word_ngrams + occurrences @ csr_array(by_letter.transform(words.dictionary.to_pylist()))


def _normalised(texts: list[str]) -> pa.Array:
    """Cut the texts to their limit, and remove differences of case, width and how accents are stored."""
    return cells.text_array(
        [unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold() for text in texts]
    )
