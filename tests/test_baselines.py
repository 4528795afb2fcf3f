"""The paper's baselines: what holds for every architecture, and then each one's own mechanism."""

import csv
import shutil

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence
from toy import TINY, WITH_FACTUAL, make_toy

import threem
from threem.data import read_data
from threem.errors import ConfigError, DataError
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.models.baselines import mscap
from threem.models.baselines.sf_lstm import ALPHA, adaptive_loss
from threem.models.baselines.splitting import Splitter
from threem.models.objectives import self_critical_loss, sentence_loss
from threem.presets import make_config
from threem.runtime import Runtime
from threem.store.saved import Model
from threem.store.tensors import read_tensors
from threem.text.vocabulary import END, START
from threem.training.batches import Schedule, TrainingData

TRAINING = {key: value for key, value in TINY.items() if not key.endswith("_size") or key == "batch_size"}
QUICK = TINY | {"epochs": 3, "min_steps": 6}
SECOND = {"style_epochs": 3, "style_rate": 0.008}
STYLE_WORDS = {"style_words.down.weight", "style_words.down.bias", "style_words.up.weight"}
RUNS = {
    "updown": {"self_critical_epochs": 1},
    "stylenet": SECOND,
    "sf-lstm": SECOND,
    "mscap": {"style_epochs": 1},
    "memcap": SECOND | {"self_critical_epochs": 1},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_toy(tmp_path_factory.mktemp("three"), voices=WITH_FACTUAL)


def train(data, output, arch, table=None, **settings):
    settings = QUICK | RUNS[arch] | settings
    return threem.train(table or data.table, output, arch=arch, settings=settings, **data.elsewhere)


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    paths = {}
    return lambda arch: paths.get(arch) or paths.setdefault(arch, train(data, tmp_path_factory.mktemp(arch), arch).path)


def stage_and_batch(data, folder, name):
    model, dataset = Model.load(folder), read_data(data.table)
    store = DatasetFeatures(
        dataset, dataset.rows, model.manifest.config, Runtime.choose("cpu"), PrecomputedFeatures(**data.elsewhere)
    )
    feed = TrainingData(dataset.rows, store, model, torch.device("cpu"))
    stage = next(one for one in model.network.stages(feed.config, feed.corpus()) if name in (one.name, None))
    return model.network, stage, feed.load(Schedule(feed, stage).steps(0)[0], 0, 0.5)


def moved_by(data, tmp_path, arch):
    """The weights that the second stage changes."""
    first, both = (train(data, tmp_path / str(n), arch, epochs=1, style_epochs=n).path for n in (0, 1))
    before, after = (Model.load(folder).network.state_dict() for folder in (first, both))
    return {name for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize("arch", RUNS)
def test_stepwise_equals_teacher_forced_while_rows_are_reordered(data, trained, arch):
    network, _, batch = stage_and_batch(data, trained(arch), None)
    rows, photo, style = [[START, 5, 6, 7], [START, 8], [START, 9, 5]], torch.tensor([2, 0, 1]), torch.tensor([1, 0, 2])
    words, encoded = (
        pack_sequence([torch.tensor(row) for row in rows], enforce_sorted=False),
        network.encode(batch.inputs),
    )
    expected, _ = pad_packed_sequence(words._replace(data=network(encoded, photo, style, words).log_softmax(1)))
    state, live = network.start(encoded, photo, style), [0, 1, 2]
    for position in range(4):
        kept = [at for at, row in enumerate(live) if position < len(rows[row])][::-1]
        live, state = [live[at] for at in kept], state.select(torch.tensor(kept))
        logprobs, state = state.step(torch.tensor([rows[row][position] for row in live]))
        torch.testing.assert_close(logprobs, expected[position, live], atol=1e-4, rtol=1e-4)


# Not MemCap: the toy's styles differ in their content words, which it is given as nodes, so it has nothing to recall.
@pytest.mark.parametrize("arch", [arch for arch in RUNS if arch != "memcap"])
def test_each_learns_to_prefer_a_styles_own_sentences(data, tmp_path, arch):
    """The toy's factual captions are certain, so without smoothing SF-LSTM would rightly never leave them."""
    folder = train(
        data, tmp_path, arch, epochs=8, label_smoothing=0.2, **({"style_epochs": 6} if arch != "updown" else {})
    ).path
    network, _, batch = stage_and_batch(data, folder, None)
    encoded, names = network.encode(batch.inputs), network.spec.styles
    for style, form in WITH_FACTUAL.items():
        tokens = torch.tensor([[START, *network.spec.vocabulary.encode(form.format("red", "dog")), END]])
        losses = [sentence_loss(network, encoded, torch.tensor([0]), torch.tensor([at]), tokens) for at in range(3)]
        assert names[torch.stack(losses).argmin()] == style
    items = threem.evaluate(data.table, folder, styles="factual", metrics="cider", **data.elsewhere).scored
    assert len({item.caption for item in items}) > 1


@pytest.mark.parametrize("arch", RUNS)
def test_each_captions_a_raw_photo(data, base, tmp_path, arch):
    settings = QUICK | RUNS[arch] | {"describer": base, "backbone": "describer", "epochs": 1, "min_steps": 2}
    captioner = threem.Captioner.load(threem.train(data.table, tmp_path, arch=arch, settings=settings).path)
    assert [bool(one.text) for one in captioner.caption_many(data.folder / "p0.jpg", strength=1.5)] == [True] * 3


@pytest.mark.parametrize("arch", RUNS)
def test_a_run_broken_off_in_its_last_stage_resumes_to_the_same_weights(data, trained, tmp_path, break_off, arch):
    whole = trained(arch)
    break_off(read_tensors(whole / "checkpoint" / "state.safetensors")[1]["step"] - 2)
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path, arch)
    train(data, tmp_path, arch)
    assert (tmp_path / "weights.safetensors").read_bytes() == (whole / "weights.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("arch", "paired"), [("stylenet", False), ("mscap", False), ("memcap", False), ("sf-lstm", True)]
)
def test_only_a_paired_model_depends_on_which_photo_a_styled_sentence_belongs_to(data, trained, tmp_path, arch, paired):
    rows = read_data(data.table).rows
    styled = [at for at, row in enumerate(rows) if row.split == "train" and row.style == "pirate"]
    captions = dict(zip(styled, [rows[at].caption for at in styled[1:] + styled[:1]], strict=True))
    with (tmp_path / "shuffled.csv").open("w", newline="") as file:
        lines = [(row.image, row.style, captions.get(at, row.caption)) for at, row in enumerate(rows)]
        csv.writer(file).writerows([("image", "style", "caption"), *lines])
    shuffled = train(data, tmp_path / "model", arch, tmp_path / "shuffled.csv").path
    assert (Model.load(shuffled).fingerprint() != Model.load(trained(arch)).fingerprint()) == paired


def test_stylenets_styled_text_trains_only_the_styles_s_and_words(data, tmp_path):
    assert moved_by(data, tmp_path, "stylenet") == {"s_change", *STYLE_WORDS}


@pytest.mark.parametrize("arch", ["stylenet", "sf-lstm"])
def test_a_styles_words_change_its_own_captions_alone(data, trained, arch):
    network, _, batch = stage_and_batch(data, trained(arch), None)
    styles, pirate = torch.arange(3), network.spec.styles.index("pirate")

    def first_word():
        return network.start(network.encode(batch.inputs), 0 * styles, styles).step(torch.full((3,), START))[0]

    before = first_word()
    network.style_words.up.weight.data.chunk(2, 1)[network.styled.index(pirate)].zero_()
    assert (first_word() != before).any(1).tolist() == (styles == pirate).tolist()
    word = network.spec.vocabulary.encode(WITH_FACTUAL["pirate"])[0]
    assert first_word()[pirate, word] < before[pirate, word]


@pytest.mark.parametrize("arch", ["updown", "mscap"])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_a_new_decoder_starts_from_the_words_frequencies(data, tmp_path, arch, smoothing):
    still = {"epochs": 1, "style_epochs": 0, "self_critical_epochs": 0, "learning_rate": 1e-9}
    model = Model.load(train(data, tmp_path, arch, label_smoothing=smoothing, **still).path)
    captions = [row.caption for row in read_data(data.table).rows_of("train")]
    counts = torch.tensor([word for text in captions for word in [*model.vocabulary.encode(text), END]]).bincount()
    expected = (1 - smoothing) * counts / counts.sum() + smoothing / len(counts)
    torch.testing.assert_close(model.network.output.bias.softmax(0), expected, atol=1e-3, rtol=0)
    assert model.network.output.bias.isfinite().all()


def test_a_stylenet_gate_reads_its_input_through_u_s_v(trained):
    network, x = Model.load(trained("stylenet")).network, torch.randn(1, 32)
    pirate = network.spec.styles.index("pirate")
    s = network.s + network.s_change[network.styled.index(pirate)]
    i, _, new, o = (
        x @ v.T @ s[g] @ network.u[g] + network.w.bias.chunk(4)[g] for g, v in enumerate(network.v.weight.chunk(4))
    )
    zero, chosen = torch.zeros(1, 48), network.begin(x, torch.tensor([0]), torch.tensor([pirate]))[2]
    h = network.advance(x, x, (zero, zero, chosen))[1][0]
    torch.testing.assert_close(h, o.sigmoid() * i.sigmoid() * new.tanh())
    assert not torch.allclose(h, network.advance(x, x, (zero, zero, 0 * chosen))[1][0])


def test_sf_lstms_second_stage_trains_only_the_styles_matrices_gates_and_words(data, tmp_path):
    moved = moved_by(data, tmp_path, "sf-lstm")
    assert moved > STYLE_WORDS
    assert {name.split(".")[2] for name in moved - STYLE_WORDS} == {"x_change", "h_change", "gates"}


def test_sf_lstms_loss_leans_on_the_factual_model_where_the_two_agree(data, trained, monkeypatch):
    styled, factual = torch.tensor([[0.7, 0.3]]), torch.tensor([[0.9, 0.1]])
    divergence, agreement = (styled * (styled / factual).log()).sum(), 0.66
    expected = (1 - agreement) * -torch.tensor(0.3).log() + ALPHA * agreement * divergence
    torch.testing.assert_close(adaptive_loss(styled.log(), factual.log(), torch.tensor([1])), expected)
    _, stage, batch = stage_and_batch(data, trained("sf-lstm"), "styled")
    before = stage.loss(batch)
    monkeypatch.setattr("threem.models.baselines.sf_lstm.ALPHA", 0)
    assert stage.loss(batch) < before


@pytest.mark.parametrize("critic", ["discriminator", "classifier", "translator"])
def test_each_of_mscaps_critics_steers_the_generator(data, trained, critic):
    network, stage, batch = stage_and_batch(data, trained("mscap"), "adversarial")

    def gradient():
        torch.manual_seed(0)
        return torch.autograd.grad(stage.loss(batch), network.lstm.weight)[0]

    before = gradient()
    assert torch.equal(before, gradient())
    getattr(network, critic).words.weight.data.zero_()
    assert not torch.allclose(before, gradient())


def test_mscaps_classifier_learns_from_real_sentences_alone(data, trained, monkeypatch):
    network, stage, batch = stage_and_batch(data, trained("mscap"), "adversarial")
    gradients = [
        torch.autograd.grad(loss(batch), network.classifier.output.weight)[0]
        for loss in (stage.loss, network._on_real_sentences)
    ]
    torch.testing.assert_close(*gradients)
    soft = network.soft_words(network.encode(batch.inputs), batch.photo, batch.style, 12, mscap.MIN_GUMBEL_TEMPERATURE)
    assert soft.requires_grad
    assert soft[:, 0].sum(1).allclose(torch.ones(1))


def test_mscaps_lstm_never_reads_the_image(data, trained):
    network, _, batch = stage_and_batch(data, trained("mscap"), "words")
    state = network.start(network.encode(batch.inputs), torch.tensor([0, 1]), torch.tensor([0, 0]))
    logprobs, state = state.step(torch.tensor([START, START]))
    assert torch.equal(*state.carry[0])
    assert not torch.allclose(*logprobs)


def test_memcaps_style_comes_from_its_memory_alone(data, trained):
    network, _, batch = stage_and_batch(data, trained("memcap"), "factual")

    def first_words():
        state = network.start(network.encode(batch.inputs), torch.zeros(3, dtype=torch.long), torch.arange(3))
        return state.step(torch.full((3,), START))[0]

    assert first_words().std(0).max() > 0.1
    assert not network.memory.values[network.spec.neutral].any()
    network.memory.values.zero_()
    assert first_words().std(0).max() < 1e-5


def test_memcap_splits_off_the_phrase_that_factual_captions_lack(data, trained):
    factual = [
        f"a {who} {does} on the {where}".split()
        for who in ("dog", "man")
        for does in ("runs", "sits")
        for where in ("sand", "road")
    ]
    sentence = ["a", "dog", "runs", "on", "the", "sand", "to", "find", "love"]
    assert Splitter(factual).is_content(sentence) == [True] * 6 + [False] * 3
    assert all(Splitter(factual).is_content(sentence[:6]))
    network, stage, batch = stage_and_batch(data, trained("memcap"), "styled text")
    before = network.memory.values.clone()
    stage.loss(batch)
    assert not torch.allclose(network.memory.values, before, atol=1e-3)  # with no split, there is no style to write


def test_self_critical_training_raises_what_is_rewarded(data, trained):
    network, _, batch = stage_and_batch(data, trained("updown"), "self-critical")
    [word], optimiser = network.spec.vocabulary.ids_of(["horse"]), torch.optim.Adam(network.parameters(), 0.01)
    torch.manual_seed(0)
    rewards = []
    for _ in range(15):
        optimiser.zero_grad()
        loss = self_critical_loss(
            network, batch, batch.photo, batch.style, lambda *given: (given[2] == word).any(1).float()
        )
        loss.backward()
        optimiser.step()
        rewards.append(-loss.item())
    assert rewards[0] < 0.5 < 0.9 < rewards[-1]


def test_under_mixed_precision_sampling_leaves_the_gradients_whole(data, trained):
    network, stage, batch = stage_and_batch(data, trained("updown"), "self-critical")
    with torch.autocast("cpu", torch.bfloat16):
        loss = stage.loss(batch)
    loss.backward()
    assert all(weight.grad is not None for weight in network.parameters())


def test_self_critical_training_starts_from_a_saved_model_and_leaves_it_alone(toy, toy_model, tmp_path):
    source = shutil.copytree(toy_model, tmp_path / "source")
    options = {"epochs": 0, "settings": TRAINING | {"self_critical_epochs": 1}, "start_from": source, **toy.elsewhere}
    result = threem.train(toy.table, tmp_path / "out", **options)
    assert [(epoch.stage, epoch.cider > 900) for epoch in result.history] == [("self-critical", True)]
    assert Model.load(source).fingerprint() == Model.load(toy_model).fingerprint()
    assert len(Model.load(result.path).manifest.built_on) == 1
    with pytest.raises(ConfigError, match="hidden_size"):
        threem.train(
            toy.table, tmp_path / "other", **options | {"settings": {"self_critical_epochs": 1, "hidden_size": 8}}
        )


def test_a_baseline_says_that_it_needs_factual_captions(toy, tmp_path):
    with pytest.raises(DataError, match=r"'factual'.*butler, pirate"):
        threem.train(toy.table, tmp_path, arch="stylenet", **toy.elsewhere)
    with pytest.raises(ConfigError, match="use_text=False"):
        make_config("updown", settings={"use_text": True})
