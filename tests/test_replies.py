"""What is kept of a chat model's reply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threem.writers.chat.replies import caption_in, is_refusal, saw_no_image

CAPTION = "My cat's in charge now."


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        '"{}"',
        "“{}”",
        "'{}'",
        "« {} »",
        "**{}**",
        '*"{}"*',
        "> {}",
        "```\n{}\n```",
        "Here is a caption: {}",
        'Sure! Here\'s a humorous caption for your photo:\n\n"{}"\n\nLet me know if you want another!',
        "Okay, here are a few options:\n\n1. {}\n2. Another one.",
        "**Option 1 (short):** {}\n**Option 2:** Another one.",
        "Voici une légende :\n« {} »",
        'Caption: "{}" (5 words)',
        "**Caption:** {}\n\nThis plays on the cat's pose.",
        "<think>It is a cat.\nCaption: no.</think>\n\n{}",
        "It is a cat, so...</think>{}",
        "Voici une légende : « {} »",
        "“{}” (Plain and simple)",
        "[THINK]hm[/THINK]{}",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>{}",
        "<answer><|begin_of_box|>{}<|end_of_box|></answer>",
    ],
)
def test_only_the_caption_is_kept(form):
    assert caption_in(form.format(CAPTION), "humorous") == CAPTION


@pytest.mark.parametrize(
    "caption",
    [
        "Today's forecast: one sleepy cat.",
        "Here is my cat: the boss.",
        "Sure, take the whole sofa.",
        '"Feed me," said the cat.',
        '"Sit," I said. "No."',
        'The sign says "STOP"',
        "'Tis the season for naps.",
        "#1 cat 👩‍👩‍👧",
        "Job description: professional napper.",
        "The finish line: so near.",
        "I can't help but smile at this cat.",
        "Sorry, I can't hear you over this pizza.",
    ],
)
def test_a_caption_that_only_looks_like_packaging_stays(caption):
    assert caption_in(caption, "humorous") == caption
    assert not is_refusal(caption) and not saw_no_image(caption)


@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry, I can't identify people in images.",
        "I apologize, but I cannot provide a caption for this image.",
        "I'm unable to identify or describe people in images.",
        "Sorry, I can't do that.",
        "Lo siento, no puedo ayudar con eso.",
        "I'm a text-based AI and cannot view images.",
        "I'm sorry, but as a text-based AI, I don't have the ability to view images.",
        "Please provide the image you would like me to caption.",
    ],
)
def test_a_refusal_is_no_caption(reply):
    assert is_refusal(reply) or saw_no_image(reply)


def test_hashtags_after_the_quotation_stay():
    assert caption_in('"Nap time" #cats 😴', "cheerful") == "Nap time #cats 😴"


def test_reasoning_that_was_cut_off_is_no_caption():
    assert caption_in("<think>The photo shows", "factual") == ""


def test_keywords_are_one_list_without_repeats():
    assert caption_in("Keywords:\n- cat\n- Sofa\n- sofa، nap.\n\nThese fit, I think.", "keywords") == "cat, Sofa, nap"


@given(st.text('"“”*:\n #<>/a.-1\0'), st.sampled_from(["keywords", "detailed", "title"]))
def test_any_reply_gives_one_line(reply, style):
    assert caption_in(reply, style).isprintable()
