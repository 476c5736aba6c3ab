"""A password is in no file and no message."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slfn import credentials


@pytest.fixture(autouse=True)
def _forget_addresses():
    yield
    os.environ.pop("SLFN_ADDRESSES", None)


@settings(derandomize=True, max_examples=200)
@given(
    st.text("/?#@:&=;[]%' \\é", max_size=4),
    st.sampled_from(["https://me:{}@host:5000/path", "tcp://:{}@host", "mysql://host/db?a=b&password={}"]),
)
def test_a_password_of_any_characters_is_hidden_and_comes_back(middle, form):
    os.environ.pop("SLFN_ADDRESSES", None)
    address = form.format(f"hunter{middle}swordfish")
    hidden = credentials.hide(address)
    said = credentials.redact(f"Cannot parse {address}: its port is 'hunter{middle}swordfish'")
    assert not [word for word in ("hunter", "swordfish") if word in hidden + said]
    assert credentials.hide(hidden) == hidden
    assert credentials.reveal(hidden) == address


@pytest.mark.parametrize(
    "word",
    [
        "tracking.uri=http://127.0.0.1:5000",
        "tracking.uri=what?/me@home.db",
        "tracking.uri=sqlite:///a:b@c/what?/runs.db",
        r"tracking.uri=C:\me@home\runs.db",
        "data.target=time:a@b?",
        "-m",
    ],
)
def test_other_words_stay(word):
    assert credentials.hide_word(word) == word
