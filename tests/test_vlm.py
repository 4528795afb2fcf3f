"""The pretrained decoder and `teach`, on a tiny base. test_bundled_vlm.py runs the real one."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence
from toy import COLOURS, make_toy

import threem
from threem.decoding.rules import TOKENS_A_WORD
from threem.errors import ConfigError, DataError, InputError, ModelError, StyleError
from threem.features.photo_features import PhotoFeatures
from threem.models.base import Inputs
from threem.models.vlm import network as vlm
from threem.runtime import Runtime
from threem.store.manifest import read_manifest, write_manifest
from threem.store.saved import Model
from threem.text.sentences import proper_sentences
from threem.text.vocabulary import START
from threem.training.job import word_limit
from threem.writers.local import styled

VOICES = {"factual": "A {} dog is standing here.", "butler": "Madam, the {} dog has arrived."}
PIRATE = "Ahoy, a {} dog on deck! 🦜 #Arr"
FP32 = Runtime.choose("cpu", "fp32")
QUICKLY = {"epochs": 12, "settings": {"learning_rate": 0.01}}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = make_toy(tmp_path_factory.mktemp("data"), voices=VOICES)
    with (data.folder / "pirate.csv").open("w", newline="") as file:
        rows = [(f"p{at}.jpg", PIRATE.format(list(COLOURS)[at % 4])) for at in range(72)]
        csv.writer(file).writerows([("image", "caption"), *rows])
    return data


@pytest.fixture(scope="module")
def model(base, data, tmp_path_factory):
    settings = {"describer": base, "learning_rate": 0.01, "rank": 8, "min_steps": 8}
    return threem.train(data.table, tmp_path_factory.mktemp("vlm"), arch="vlm", epochs=10, settings=settings).path


@pytest.fixture(scope="module")
def taught(model, data, tmp_path_factory):
    return threem.teach(
        data.folder / "pirate.csv", tmp_path_factory.mktemp("taught"), style="Pirate", model=model, **QUICKLY
    )


def unseen(data):
    return [data.folder / f"p{at}.jpg" for at in range(72, 80)]


def logprobs(network, styles, tokens=((START, 9, 8, 7), (START, 20), (START, 30, 31))):
    photos = [PhotoFeatures(grid=grid) for grid in np.random.default_rng(0).normal(size=(2, 16, 48))]
    encoded = network.encode(Inputs.of(photos, network.spec.vocabulary, FP32.device))
    words, rows = (
        pack_sequence([torch.tensor(row) for row in tokens], enforce_sorted=False),
        (torch.tensor([1, 0, 1]), torch.tensor(styles)),
    )
    return (
        pad_packed_sequence(words._replace(data=network(encoded, *rows, words).log_softmax(1)))[0],
        encoded,
        rows,
        tokens,
    )


def placed(folder, **how):
    network = Model.load(folder).network
    network.prepare(FP32, **how)
    return network


def test_it_learns_captions_that_need_the_photo_and_the_style(data, model):
    items = threem.evaluate(data.table, model, metrics="cider").scored
    assert [item.caption for item in items] == [data.truth[item.image, item.style] for item in items]


def test_the_merged_adapter_equals_the_one_that_trains(model):
    merged, wrapped = placed(model), placed(model, training=True)
    assert wrapped.language.unmerged_lora and not merged.language.unmerged_lora
    torch.testing.assert_close(logprobs(merged, [0, 1, 1])[0], logprobs(wrapped, [0, 1, 1])[0], atol=1e-3, rtol=1e-3)


def test_stepwise_equals_teacher_forced_while_rows_of_several_adapters_are_reordered(taught, monkeypatch):
    monkeypatch.setattr(vlm, "CPU_ROWS", 2)
    network, live = placed(taught.path), [0, 1, 2]
    expected, encoded, rows, tokens = logprobs(network, [2, 0, 2])
    state = network.start(encoded, *rows)
    for position in range(4):
        kept = [at for at, row in enumerate(live) if position < len(tokens[row])][::-1]
        live, state = [live[at] for at in kept], state.select(torch.tensor(kept))
        with torch.no_grad():
            stepped, state = state.step(torch.tensor([tokens[row][position] for row in live]))
        torch.testing.assert_close(stepped, expected[position, live], atol=1e-3, rtol=1e-3)


def test_scene_words_are_read_as_one_prompt_whatever_their_batch(model):
    network, hints = placed(model), [[20, 21, 22], [], [30]]
    together = network.prefill_words(hints)
    for at, hint in enumerate(hints):
        ids = network.base.ids(vlm.BEFORE_WORDS) + hint + network.base.ids(vlm.AFTER_WORDS)[:-2]
        alone = network.language.prefill(network.language.embed(ids)[None])
        assert together.lengths[at] == len(ids)
        torch.testing.assert_close(
            [part[at : at + 1, :, : len(ids)] for part in together.pairs[-1]],
            list(alone.pairs[-1]),
            atol=1e-4,
            rtol=1e-4,
        )


def test_a_taught_voice_keeps_its_marks_emoji_and_hashtag_and_still_describes_the_photo(data, taught):
    said = [one.text for one in threem.Captioner.load(taught.path).caption_many(unseen(data), "pirate")]
    assert said == [PIRATE.format(colour) for colour in [*COLOURS] * 2]
    assert (taught.examples, len(taught.report.held_out), taught.text_only) == (67, 5, False)
    assert taught.report.habits == {"Ahoy, a": 100, "dog on deck! 🦜 #Arr": 100}
    assert taught.report.in_voice == {"captions": 100, "examples": 100, "plain": 0}


@pytest.mark.parametrize("strength", [1, 1.2])
def test_a_damped_word_leaves_its_own_style_and_no_other(data, model, tmp_path, strength):
    content = json.loads((shutil.copytree(model, tmp_path / "m") / "model.json").read_text())
    next(style for style in content["styles"] if style["name"] == "butler")["damped"] = {"red": 30, "": 1}
    (tmp_path / "m" / "model.json").write_text(json.dumps(content))
    before, after = (
        {one.style: one.text for one in threem.Captioner.load(each).caption_many(unseen(data)[0], strength=strength)}
        for each in (model, tmp_path / "m")
    )
    assert (" red " in before["butler"], " red " in after["butler"]) == (True, False)
    assert before["factual"] == after["factual"] == VOICES["factual"].format("red")


def test_evaluate_scores_no_photo_that_teaching_learned_from(data, taught):
    scores = threem.evaluate(data.folder / "pirate.csv", taught.path, styles="pirate", metrics="cider")
    assert {one.image for one in taught.report.held_out} <= {one.image for one in scores.scored}
    assert taught.examples + len(scores.scored) == 72
    assert ("cider" in scores, "spice" in scores, dict(scores.items())["cider"]) == (True, False, scores["cider"])


def test_teaching_says_when_the_voice_was_not_caught(data, model, taught, tmp_path, run):
    flags = ["-s", "pirate", "-m", model, "--epochs", 1, "--set", "learning_rate=1e-6"]
    assert "little of the voice" in run("teach", data.folder / "pirate.csv", "-o", tmp_path, *flags).err
    assert taught.report.caught


def test_styles_of_several_strengths_write_in_one_search_what_each_writes_alone(data, taught, tmp_path):
    manifest = read_manifest(shutil.copytree(taught.path, tmp_path / "m"))
    styles = [one.but(strength=strength) for one, strength in zip(manifest.styles, (2, 1, 0.4), strict=True)]
    write_manifest(tmp_path / "m", manifest.but(styles=styles))
    captioner = threem.Captioner.load(tmp_path / "m", precision="fp32")
    together = list(captioner.caption_many(unseen(data)[:2], beam=3))
    alone = [captioner.caption(one.image, one.style, beam=3) for one in together]
    assert [(one.text, one.logprob) for one in together] == [
        (one.text, pytest.approx(one.logprob, abs=1e-4)) for one in alone
    ]


def test_teaching_changes_no_old_style(data, model, taught):
    before, after = (threem.Captioner.load(folder) for folder in (model, taught.path))
    assert after.styles == after.default_styles == ["butler", "factual", "Pirate"]
    assert list(after.caption_many(unseen(data), before.styles)) == list(before.caption_many(unseen(data)))
    mixed = [one for one in after.caption_many(unseen(data), strength=1) if one.style != "Pirate"]
    assert [(one.text, pytest.approx(one.logprob, abs=1e-4)) for one in mixed] == [
        (one.text, one.logprob) for one in before.caption_many(unseen(data), strength=1)
    ]


def test_examples_in_a_style_that_the_model_has_refine_it(data, model, tmp_path):
    threem.teach(data.folder / "pirate.csv", tmp_path, style="BUTLER", model=model, **QUICKLY)
    said = threem.Captioner.load(tmp_path).caption_many(unseen(data)[0])
    assert {one.style: one.text for one in said} == {
        "butler": PIRATE.format("red"),
        "factual": VOICES["factual"].format("red"),
    }


def test_refining_a_models_only_style_leaves_its_scene_words_as_they_were(base, data, tmp_path):
    settings = {"describer": base, "learning_rate": 0.01, "rank": 8}
    first = threem.train(data.folder / "pirate.csv", tmp_path / "a", arch="vlm", style="x", epochs=3, settings=settings)
    (tmp_path / "other.csv").write_text("image,caption\n" + "".join(f"p{at}.jpg,Madam.\n" for at in range(24)))
    threem.teach(tmp_path / "other.csv", tmp_path / "b", style="x", model=first.path, images=data.folder, **QUICKLY)
    before, after = (placed(tmp_path / name) for name in "ab")
    with torch.no_grad():
        assert before.describe(logprobs(before, [0] * 3)[1]) == after.describe(logprobs(after, [0] * 3)[1])
    assert threem.Captioner.load(tmp_path / "b").caption(unseen(data)[0]).text == "Madam."


def test_a_base_in_a_relative_folder_is_found_from_elsewhere(base, data, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(base).parent)
    threem.train(data.table, tmp_path, arch="vlm", epochs=1, settings={"describer": Path(base).name})
    monkeypatch.chdir(tmp_path)
    assert threem.Captioner.load(tmp_path).caption(unseen(data)[0]).text


def test_the_length_limit_follows_the_examples(data, model, tmp_path):
    (tmp_path / "long.csv").write_text(
        "image,caption\n" + "".join(f"p{at}.jpg,{'red dog on deck ' * 10}\n" for at in range(12))
    )
    manifest = Model.load(
        threem.teach(
            tmp_path / "long.csv", tmp_path / "m", style="long", model=model, images=data.folder, epochs=1
        ).path
    ).manifest
    assert [manifest.word_limit(style) for style in manifest.styles] == [24, 24, 40]


def test_a_script_of_many_tokens_a_word_gets_room_for_them(model):
    vocabulary, text = Model.load(model).vocabulary, "สุนัขวิ่งเล่นบนชายหาด" * 3
    assert TOKENS_A_WORD * word_limit([text], vocabulary) >= len(vocabulary.encode(text)) > TOKENS_A_WORD * 26


def test_with_one_seed_each_photo_draws_its_own_numbers(data, model, monkeypatch):
    seeds, search = [], styled.search
    monkeypatch.setattr(styled, "search", lambda *given: seeds.extend(given[1]) or search(*given))
    for _ in range(2):
        list(threem.Captioner.load(model).caption_many(unseen(data), "butler", sample=True, seed=0))
    assert (len(set(seeds)), seeds[:8]) == (8, seeds[8:])


def test_interrupted_teaching_resumes_to_the_same_weights(data, model, taught, tmp_path, break_off):
    break_off(40)
    with pytest.raises(KeyboardInterrupt):
        threem.teach(data.folder / "pirate.csv", tmp_path, style="Pirate", model=model, **QUICKLY)
    with pytest.raises(InputError, match="style was Pirate and is now Sailor"):
        threem.teach(data.folder / "pirate.csv", tmp_path, style="Sailor", model=model, **QUICKLY)
    threem.teach(data.folder / "pirate.csv", tmp_path, style="Pirate", model=model, **QUICKLY)
    assert (tmp_path / "weights.safetensors").read_bytes() == (taught.path / "weights.safetensors").read_bytes()


def test_a_voice_from_sentences_alone_speaks_of_what_the_model_sees(data, taught, tmp_path, run):
    """It stacks on a taught model, and one search holds styles that read the photo and one that reads words."""
    (tmp_path / "voice.txt").write_text(
        "".join(f"Madam, a {colour} dog{'!' * n}\n" for colour in COLOURS for n in range(1, 4)) * 6
    )
    flags = ["--epochs", 20, "--set", "learning_rate=0.01"]
    result = run("teach", tmp_path / "voice.txt", "-s", "maid", "-m", taught.path, "-o", tmp_path / "m", *flags)
    assert (result.status, "sentences alone" in result.out, "scene words" in result.out) == (0, True, True)
    both = threem.Captioner.load(tmp_path / "m")
    said = list(both.caption_many(unseen(data)[:4], strength=1))
    assert [one.text.rstrip("!") for one in said[3::4]] == [f"Madam, a {colour} dog" for colour in COLOURS]
    assert [one.text for one in said[2::4]] == [PIRATE.format(colour) for colour in COLOURS]
    assert [one.text for one in both.caption_many(unseen(data)[:4], "maid", strength=1)] == [
        one.text for one in said[3::4]
    ]
    assert run("info", "-m", tmp_path / "m").out.count("trained on") == 3


def test_many_styles_train_from_sentences_alone(base, data, tmp_path):
    settings = {"describer": base, "from_words": True, "rank": 4, "learning_rate": 0.01, "min_steps": 8}
    toy = make_toy(tmp_path / "data", photos=40)
    threem.train(toy.table, tmp_path / "m", arch="vlm", epochs=12, settings=settings)
    said = threem.Captioner.load(tmp_path / "m").caption_many(unseen(data)[0], strength=1.2)
    assert [one.text.split()[0] for one in said] == ["Madam,", "Ahoy,"]


def test_from_the_base_a_model_inherits_no_data(base, data, tmp_path, run):
    flags = ["--set", f"describer={base}", "--epochs", 1]
    assert run("teach", data.folder / "pirate.csv", "-s", "pirate", "-m", "base", "-o", tmp_path, *flags).status == 0
    manifest = Model.load(tmp_path).manifest
    assert (manifest.style_names, manifest.built_on, len(manifest.terms)) == (["factual", "pirate"], (), 1)


def test_what_cannot_be_taught_is_explained(data, model, toy_model, tmp_path):
    (tmp_path / "few.csv").write_text("image,caption\np0.jpg,A dog.\n")
    shutil.copy(data.folder / "pirate.csv", tmp_path)
    (tmp_path / "abstract.txt").write_text("".join(f"I really love it {n}.\n" for n in range(20)))
    pirate = data.folder / "pirate.csv"
    for source, options, error, message in [
        (pirate, {"model": toy_model}, ModelError, "3m model.*threem train"),
        (pirate, {"style": "BUTLER", "text_only": True}, StyleError, "learned 'butler' with photos"),
        (pirate, {"output": model}, InputError, "never changed"),
        (pirate, {"settings": {"describer": "other/base"}}, ConfigError, "Only -m base"),
        (pirate, {"settings": {"beam": 1}}, ConfigError, "other styles depend on decoding.beam"),
        (data.table, {}, StyleError, "several styles.*--from-style"),
        (data.table, {"from_style": "butlr"}, StyleError, "Did you mean butler"),
        (tmp_path / "few.csv", {"images": data.folder}, DataError, "too few"),
        (tmp_path / "pirate.csv", {}, DataError, "--images.*--text-only"),
        (tmp_path / "abstract.txt", {}, DataError, "something that a photo could show"),
    ]:
        with pytest.raises(error, match=message):
            threem.teach(source, **{"output": tmp_path / "out", "style": "new", "model": model} | options)
    assert not (tmp_path / "out").exists()


def test_tokenised_captions_become_sentences_and_others_stay():
    tokenised = ["a dog 's ball , red .", "i do n't run . he does", "two men , ."]
    assert proper_sentences(tokenised) == ["A dog's ball, red.", "I don't run. He does.", "Two men."]
    assert proper_sentences(["just vibes ✨", "no caps . ever"]) == ["just vibes ✨", "no caps . ever"]
