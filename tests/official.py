"""pycocoevalcap itself, for the differential tests, and text that is hard to tokenise."""

import os
import random

import pytest

from threem.metrics.java import find_java

WORDS = """
    a the dog Dog cat runs on grass I it's IT'S don't Don’t can't cannot gonna won't y'all o'clock O'Neil rock'n'roll
    dogs' '90s 1990's 'em 'tis ma'am I'm we’re Mr. St. etc. U.S. a.m. e.g. No. no vs. 5 3.5 1,000 10:30 1/2 $5 5% 2nd
    t-shirt 3-year-old and/or w/ b&w AT&T café naïve 日本 #love #1 @bob www.example.com http://example.org/a
    a@example.com pic.jpg :) :-( ;) :D <3 ^_^ 😀 ❤️ 👍🏽 ☀ The A B x lol Wow &amp; <b> </b> <unk> goin' ain't
    shouldn't've 555 1234 °C ½ €5 £3 ™
"""
MARKS = [*".,!?;:()[]{}\"'-*/&_+=~|<>#@%$^`\\—–…“”‘’«»", "...", "..", "!!", "?!", "--", "''", ". . ."]


def messy_captions(count, seed, longest=10):
    chance, words = random.Random(seed), WORDS.split()
    pieces = lambda: chance.choice(words if chance.random() < 0.7 else MARKS) + " " * (chance.random() < 0.7)  # noqa: E731
    return ["so " + "".join(pieces() for _ in range(chance.randint(1, longest))).strip() for _ in range(count)]


def use_official(monkeypatch):
    """It calls plain `java`, in the default locale."""
    java = find_java(range(8, 100))
    if java is None:
        pytest.skip("the official scorer needs Java: threem setup meteor")
    monkeypatch.setenv("PATH", f"{java.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Dfile.encoding=UTF-8")


def official_tokens(captions):
    """From {id: [caption, ...]} to the same, tokenised."""
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    return PTBTokenizer().tokenize({key: [{"caption": text} for text in texts] for key, texts in captions.items()})
