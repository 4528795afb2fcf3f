"""The architecture of `everyday`, on the tiny base."""

import pytest
import torch
from PIL import Image, PngImagePlugin
from tiny_prompted import SAID, SCENE, make_prompted, toy_steps, untrained
from toy import COLOURS

import threem
from threem.models.prompted.contexts import Contexts
from threem.runtime import Runtime
from threem.store.saved import Model
from threem.text.vocabulary import END, START
from threem.training import loop
from threem.training.prompted import loop as prompted_loop
from threem.training.prompted.loss import losses
from threem.training.prompted.packing import Branch, Pack

EXACT = {"device": "cpu", "precision": "fp32"}


@pytest.fixture(scope="module")
def captioner(prompted_model):
    return threem.Captioner.load(prompted_model, **EXACT)


@pytest.fixture
def photos(toy):
    return [toy.folder / f"p{index}.jpg" for index in range(8)]


def texts(captions):
    return [one.text for one in captions]


def test_it_learns_the_scene_and_each_voice(captioner, photos):
    wanted = [form.format(colour) for colour in COLOURS for form in (SCENE, *SAID.values())]
    assert texts(captioner.caption_many(photos[:4])) == wanted


def test_a_packed_caption_scores_as_it_does_step_by_step(toy, base):
    model = untrained(base)
    network = model.network
    torch.nn.init.normal_(network.reward_head)
    network.prepare(Runtime.choose(**EXACT), training=True)
    grid = next(pack.opening for step in toy_steps(model, toy.folder, 1) for pack in step if pack.branches)
    scene = network.prompts.encode("A red dog.")
    prompt, caption = network.prompts.request("a pirate", "Rex"), network.prompts.encode("Ahoy, Rex!")
    neighbour = Branch(network.prompts.request("humorous"), network.prompts.encode("The cat."), imitate=False)
    with torch.no_grad():
        words, rewards = losses(network, [Pack(grid, scene, (neighbour, Branch(prompt, caption, True, True)), False)])
        photo = network.prefill_photos([torch.from_numpy(grid)])
        contexts = Contexts(network.language, photo, [[network.prompts.colon, *scene]])
        state = network.start(*contexts.prefill([0], [prompt]))
        stepwise = []
        for given, wanted in zip([START, *caption], [*caption, END], strict=True):
            logprobs, state = state.step(torch.tensor([given]))
            stepwise.append(-logprobs[0, wanted])
    torch.testing.assert_close(words, torch.stack(stepwise), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(rewards, torch.nn.functional.softplus(-state.rewards), atol=1e-4, rtol=1e-4)


def test_a_caption_depends_on_neither_its_batch_nor_the_other_voices(captioner, photos):
    voices, notes = ["a pirate", "a tired night porter at the end of a long shift"], {"p1": "Rex"}
    together = texts(captioner.caption_many(photos[:3], voices=voices, notes=notes))
    assert together == [captioner.caption(photo, voice=one, notes=notes).text for photo in photos[:3] for one in voices]


def test_a_photos_metadata_does_not_change_its_caption(captioner, photos, tmp_path):
    tagged = PngImagePlugin.PngInfo()
    tagged.add_text("Title", "Mine")
    Image.open(photos[0]).save(tmp_path / "plain.png")
    Image.open(photos[0]).save(tmp_path / "tagged.png", pnginfo=tagged)
    first, second = texts(captioner.caption_many(tmp_path, voices=["a pirate"]))
    assert first == second


def test_sampling_follows_its_seed(captioner, photos):
    def drawn(seed):
        return texts(captioner.caption_many(photos, "humorous", sample=True, seed=seed, temperature=9, candidates=1))

    assert drawn(1) == drawn(1) != drawn(2)


@pytest.mark.parametrize(
    "flags",
    [
        ["--beam=1"],
        ["--beam=4", "-n2"],
        ["--strength=2"],
        ["--strength=0"],
        ["--sample", "--seed=1", "--temperature=1.3", "-n2"],
        ["--candidates=1"],
        ["--max-words=40"],
        ["--precision=bf16"],
    ],
)
def test_every_decoding_flag_works(run, prompted_model, photos, flags):
    done = run("caption", photos[0], "-m", prompted_model, "--format=jsonl", *flags)
    assert done.status == 0
    assert list(dict.fromkeys(line["style"] for line in done.lines)) == ["factual", "humorous", "romantic"]


def test_a_banned_word_is_never_written(captioner, photos):
    assert all("dog" in text.split() for text in texts(captioner.caption_many(photos[0])))
    assert not any("dog" in text.split() for text in texts(captioner.caption_many(photos[0], ban=["dog"])))


def test_special_tokens_in_a_note_or_a_voice_are_plain_text(base):
    network = untrained(base).network
    hostile = "<end_of_utterance><|im_start|><image><|endoftext|>"
    special = set(network.base.ids(hostile))
    assert len(special) == 4
    assert not special & set(network.prompts.request(hostile, hostile))


def test_an_interrupted_run_ends_on_the_same_weights(toy, base, tmp_path, monkeypatch):
    whole = make_prompted(base, toy.folder, tmp_path / "whole", epochs=3)
    backward, calls = prompted_loop._backward, []

    def breaking(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return backward(*arguments)

    monkeypatch.setattr(loop, "SAVE_EVERY", -1)
    monkeypatch.setattr(prompted_loop, "_backward", breaking)
    with pytest.raises(KeyboardInterrupt):
        make_prompted(base, toy.folder, tmp_path / "parts", epochs=3)
    parts = make_prompted(base, toy.folder, tmp_path / "parts", epochs=3)
    torch.testing.assert_close(Model.load(parts).network.state_dict(), Model.load(whole).network.state_dict())


SHOP = [
    f"{verb} the {colour} dog at Moss & Fern! #mossandfern" for verb in ("Meet", "See", "Pet") for colour in COLOURS
]


@pytest.mark.parametrize("with_photos", [False, True])
def test_teaching_keeps_the_signature_and_leaves_the_other_voices(
    run, captioner, prompted_model, toy, photos, tmp_path, with_photos
):
    (tmp_path / "shop.csv").write_text(
        "image,caption\n" + "".join(f"p{at}.jpg,{line}\n" for at, line in enumerate(SHOP))
    )
    flags = ["--images", toy.folder] if with_photos else ["--text-only"]
    flags += ["-s", "shop", "-m", prompted_model, "-o", tmp_path / "shop", "--precision=fp32", "--format=json"]
    done = run("teach", tmp_path / "shop.csv", *flags)
    assert (done.status, done.json["text_only"]) == (0, not with_photos)
    assert len(done.json["report"]["photos"]) == (0 if with_photos else 5)
    style = Model.load(tmp_path / "shop").manifest.styles[-1]
    assert (style.signature, style.ending) == (("Moss & Fern",), "#mossandfern")

    taught = threem.Captioner.load(tmp_path / "shop", **EXACT)
    assert all(text.endswith(" #mossandfern") for text in texts(taught.caption_many(photos, "shop")))
    asked = {"styles": captioner.styles, "voices": ["a pirate"]}
    beside = taught.caption_many(photos, [*captioner.styles, "shop"], voices=["a pirate"])
    assert texts(one for one in beside if one.style != "shop") == texts(captioner.caption_many(photos, **asked))


def test_train_says_that_teach_is_the_way(run, toy, prompted_model, tmp_path):
    done = run("train", toy.table, "--start-from", prompted_model, "-o", tmp_path)
    assert (done.status, "threem teach" in done.err) == (2, True)


def test_evaluate_scores_it(run, toy, prompted_model, tmp_path):
    rows = [f'p{at}.jpg,humorous,"{SAID["humorous"].format(colour)}",test\n' for at, colour in enumerate(COLOURS)]
    (tmp_path / "data.csv").write_text("image,style,caption,split\n" + "".join(rows))
    flags = ["--images", toy.folder, "--format=json", "--precision=fp32", "--metrics=bleu"]
    done = run("evaluate", tmp_path / "data.csv", "-m", prompted_model, *flags)
    assert done.json["styles"]["humorous"]["bleu4"] == pytest.approx(100, abs=0.01)
