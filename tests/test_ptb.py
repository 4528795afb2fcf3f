import pytest
from hypothesis import given
from hypothesis import strategies as st
from official import messy_captions, official_tokens, use_official

from threem.data import read_data
from threem.metrics.ptb import tokenise


def disagreements(captions):
    # The jar reads all captions as one text and can look past a line's end, so a plain line follows each.
    theirs = official_tokens({at: [caption, "so"] for at, caption in enumerate(captions)})
    return [(text, theirs[at][0]) for at, text in enumerate(captions) if " ".join(tokenise(text)) != theirs[at][0]]


@pytest.mark.parametrize(
    ("caption", "tokens"),
    [
        ("I can't, it's “Mr. O'Neil's”!", "i ca n't it 's mr. o'neil 's"),
        ("Wow!! (A t-shirt)... 😀 #love :)", "wow !! -lrb- a t-shirt -rrb- #love :-rrb-"),
        ("We're in the U.S., aren't we? It's Ann't, etc.", "we 're in the u.s. are n't we it 's ann t etc."),
        ("one\rtwo\x0cthree\u2028four\x85five", "one two three four five"),
    ],
)
def test_known_tokens(caption, tokens):
    assert tokenise(caption) == tokens.split()


def test_generated_text_against_the_jar(monkeypatch):
    use_official(monkeypatch)
    assert disagreements(messy_captions(10_000, seed=0, longest=5)) == []


def test_peoples_text_against_the_jar(shared, monkeypatch):
    use_official(monkeypatch)
    rows = read_data(shared / "personality_captions").rows + read_data(shared / "senticap").rows
    assert disagreements([row.caption for row in rows]) == []


@given(st.text())
def test_any_text_gives_clean_tokens(text):
    assert all(token and " " not in token and "\n" not in token for token in tokenise(text))
