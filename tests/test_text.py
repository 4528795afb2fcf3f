import pytest
from hypothesis import given
from hypothesis import strategies as st

from threem.errors import StyleError
from threem.text.styles import find_style
from threem.text.vocabulary import UNKNOWN, Habit, Vocabulary
from threem.text.words import split_words


@pytest.mark.parametrize(
    "caption",
    [
        "Ahoy, I see the captain's dog in Paris!",
        'A sign says "no dogs" (really).',
        "Wow... don't feed 1,000 well-fed cats. They bite!",
        "so cute 👩‍👩‍👧 ❤️ #dogsofinsta @home",
        "Un café très naïf.",
        "犬が走る。",
        "NASA's van costs $5.",
    ],
)
def test_a_caption_comes_back_as_it_was_written(caption):
    vocabulary = Vocabulary.build([caption], min_count=1)
    assert vocabulary.decode(vocabulary.encode(caption), Habit.of([caption])) == caption


def test_tokenised_text_comes_back_as_a_sentence():
    caption = "a man 's dog does n't run , sadly ."
    vocabulary = Vocabulary.build([caption], min_count=1)
    assert vocabulary.decode(vocabulary.encode(caption), Habit.of([caption])) == "A man's dog doesn't run, sadly."


def test_rare_words_are_unknown_unless_the_corpus_is_too_small_to_spare_them():
    captions = ["a dog runs"] * 40 + ["a heron"]
    assert Vocabulary.build(captions, 4, coverage=0.97).encode("a heron")[1] == UNKNOWN
    assert UNKNOWN not in Vocabulary.build(captions[-3:], 4, coverage=0.97).encode("a heron")


def test_a_caption_cannot_spell_a_special_token():
    assert min(Vocabulary.build(["<end> <pad>"], 1).encode("<end> <pad>")) > UNKNOWN


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" ")))
def test_every_training_word_is_known(caption):
    assert UNKNOWN not in Vocabulary.build([caption], 1).encode(caption)
    assert bool(split_words(caption)) == bool(caption.strip())


def test_style_names():
    styles = ["romantic", "Stoic (Unemotional, Matter-of-fact)", "Odd (A)", "Odd (B)"]
    assert find_style(" ROMANTIC", styles) == "romantic"
    assert find_style("stoic", styles) == styles[1]
    with pytest.raises(StyleError, match="Did you mean romantic"):
        find_style("romantik", styles)
    with pytest.raises(StyleError, match="could be"):
        find_style("odd", styles)
