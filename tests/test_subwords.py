"""The search's rules, where the real tokeniser cuts words into pieces."""

import re
import unicodedata
from dataclasses import dataclass, replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from threem.config import DecodingConfig, FeatureConfig
from threem.decoding.beam_search import search
from threem.decoding.token_classes import token_classes_of
from threem.pretrained.smolvlm import open_smolvlm
from threem.text.vocabulary import END


@pytest.fixture(scope="module")
def subwords():
    return open_smolvlm(FeatureConfig()).subwords


@dataclass(frozen=True)
class Reciter:
    """It wants to say `script`. Kept from that, it prefers the `spare` tokens, in their order."""

    script: tuple
    spare: tuple
    size: int
    at: int = 0

    def step(self, tokens):
        logits = torch.zeros(len(tokens), self.size)
        logits[:, list(self.spare)] = torch.linspace(20, 10, len(self.spare))
        logits[:, (*self.script, END)[min(self.at, len(self.script))]] = 30
        return logits.log_softmax(1), replace(self, at=self.at + 1)

    def select(self, rows):
        return self


def recite(subwords, text, limit=40, ban=(), script=None):
    spare = (subwords.encode("dogs")[0], subwords.encode("dogs.")[1], END)
    state = Reciter(tuple(script or subwords.encode(text)), spare, len(subwords))
    [[best]] = search(state, [0], token_classes_of(subwords, ban), DecodingConfig(beam=1), limit, torch.device("cpu"))
    return subwords.decode(best.tokens), best.finished


@given(st.text(st.characters(exclude_categories=["C", "Z"], max_codepoint=0x1FFFF) | st.just(" "), max_size=30))
def test_any_text_comes_back_from_its_tokens(subwords, text):
    text = " ".join(unicodedata.normalize("NFC", text).split())
    assert subwords.decode(subwords.encode(text)) == text


def test_a_special_token_in_a_caption_stays_text(subwords):
    text = "Look <end_of_utterance> <image> <|im_start|>"
    assert recite(subwords, text) == (text, True)


@pytest.mark.parametrize(
    "text",
    [
        "Sooooo cute!!! 🔥🔥🔥 #DogLife #DogLove",
        "Arr... 🏴‍☠️🦜",
        "A 1000-year-old oak, aardvarks & I'm here.",
        "一只狗在草地上跑。",
    ],
)
def test_the_rules_leave_a_voice_its_own_spelling(subwords, text):
    assert recite(subwords, text) == (text, True)


def test_a_word_of_several_tokens_is_not_written_twice_running(subwords):
    assert len(subwords.encode("labradoodle")) > 1
    assert recite(subwords, "A labradoodle labradoodle runs.")[0].count("labradoodle") == 1


def test_of_never_follows_in(subwords):
    assert recite(subwords, "A cat sits in of a door.")[0] == "A cat sits in dogs a door."


def test_the_limit_counts_words_and_never_cuts_one_in_half(subwords):
    text = "A labradoodle somersaults magnificently downhill."
    assert len(subwords.encode(text)) > 9
    assert recite(subwords, text, limit=5) == (text, True)
    assert recite(subwords, text, limit=3) == ("A labradoodle somersaults.", False)
    assert recite(subwords, "A labradoodle with a ball.", limit=3)[0] == "A labradoodle dogs."


def test_a_caption_does_not_end_on_a_loose_word(subwords):
    assert recite(subwords, "A labradoodle with")[0] == "A labradoodle with dogs"


def test_a_trigram_of_words_does_not_repeat(subwords):
    assert recite(subwords, "big labradoodle somersaults big labradoodle runs")[0].endswith("labradoodle runs")
    assert recite(subwords, "big labradoodle runs big labradoodle runs")[0].endswith("labradoodle dogs")


@pytest.mark.parametrize("text", ["his lover runs", "Lover runs", "LOVER runs", "(lover) runs", "his ex-lover runs"])
def test_a_banned_word_is_kept_out_in_any_case_and_any_pieces(subwords, text):
    assert not re.search(r"\blover\b", recite(subwords, text, ban=("lover",))[0], re.IGNORECASE)


def test_a_ban_holds_letter_by_letter_and_spares_longer_words(subwords):
    letters = [subwords.spellings.index(piece) for piece in (b" l", b"o", b"v", b"e", b"r")]
    assert recite(subwords, "", script=letters)[0] == "lover"
    assert not recite(subwords, "", script=letters, ban=("lover",))[0].startswith("lover")
    assert recite(subwords, "clover and lovers", ban=("lover",))[0] == "clover and lovers"
    assert "🔥" not in recite(subwords, "hot 🔥", ban=("🔥",))[0]
