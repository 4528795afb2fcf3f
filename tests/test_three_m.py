import pytest
import torch
from plain_three_m import PlainThreeM
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

from threem.models.base import Inputs, ModelSpec
from threem.models.three_m import ThreeM
from threem.presets import make_config
from threem.text.vocabulary import Vocabulary

SMALL = {"word_size": 6, "style_size": 3, "feature_size": 5, "hidden_size": 7, "attention_size": 4}
DENSE = [[[4, 5, 6], [7], [8, 9], [4], [5, 5, 6, 7]], [[9, 4], [], [6]], []]  # five captions, fewer, and none
ROWS = [(0, 0, [1, 5, 6]), (2, 1, [1, 4, 5, 6, 7, 8]), (0, 2, [1]), (1, 1, [1, 9, 8, 7])]  # photo, style, tokens
VARIANTS = [{}, {"cell_fusion": "sum"}, {"use_style": False}, {"use_text": False}, {"use_visual": False}]


def build(**changes):
    torch.manual_seed(0)
    model = ThreeM(ModelSpec(make_config(settings=SMALL | changes), Vocabulary("abcdef"), list("xyz"), 0, 8, 9))
    model.double().eval()
    dense = torch.zeros(3, 5, 6, dtype=torch.long)
    for photo, captions in enumerate(DENSE):
        for slot, caption in enumerate(captions):
            dense[photo, slot, : len(caption)] = torch.tensor(caption)
    inputs = Inputs(torch.randn(3, 8).double() * 3 + 1, torch.randn(3, 4, 9).double() * 3 + 1, dense)
    model.calibrate(inputs)
    return model, inputs


def batched(model, inputs):
    words = pack_sequence([torch.tensor(tokens) for *_, tokens in ROWS], enforce_sorted=False)
    photo, style = torch.tensor([row[:2] for row in ROWS]).T
    logits = model(model.encode(inputs), photo, style, words)
    padded, lengths = pad_packed_sequence(words._replace(data=logits.log_softmax(1)), batch_first=True)
    return [row[:length] for row, length in zip(padded, lengths, strict=True)]


def plain(model, inputs):
    paper = PlainThreeM(model)
    seen = [paper.encode(inputs.pooled[at], inputs.grid[at], DENSE[at]) for at in range(3)]
    return [paper.logprobs(seen[photo], style, tokens) for photo, style, tokens in ROWS]


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
def test_the_batched_model_equals_the_plain_equations_and_so_do_its_gradients(changes):
    model, inputs = build(**changes)
    ours, theirs = batched(model, inputs), plain(model, inputs)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(torch.cat(rows)[:, 3].sum(), list(model.parameters())) for rows in (ours, theirs)]
    torch.testing.assert_close(*gradients)
    assert all(gradient.abs().sum() > 0 for gradient in gradients[0])


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
def test_stepwise_equals_teacher_forced_while_rows_are_reordered(changes):
    model, inputs = build(**changes)
    expected, rows = batched(model, inputs), list(range(len(ROWS)))
    state = model.start(model.encode(inputs), *torch.tensor([row[:2] for row in ROWS]).T)
    for position in range(6):
        kept = [at for at, row in enumerate(rows) if position < len(ROWS[row][2])][::-1]
        rows, state = [rows[at] for at in kept], state.select(torch.tensor(kept))
        logprobs, state = state.step(torch.tensor([ROWS[row][2][position] for row in rows]))
        torch.testing.assert_close(logprobs, torch.stack([expected[row][position] for row in rows]))


@pytest.mark.parametrize(("setting", "part"), [("use_text", "dense"), ("use_visual", "grid"), ("use_visual", "pooled")])
@pytest.mark.parametrize("used", [True, False])
def test_an_input_matters_unless_it_is_ablated(setting, part, used):
    model, inputs = build(**{setting: used})
    other = Inputs(**vars(inputs) | {part: getattr(inputs, part).roll(1, 0)})
    assert torch.equal(batched(model, inputs)[0], batched(model, other)[0]) != used


def test_the_paper_preset_has_the_papers_sizes():
    with torch.device("meta"):
        model = ThreeM(ModelSpec(make_config(preset="paper"), Vocabulary("abc"), list("xyz"), 0, 2048, 2048))
    assert model.text.language.weight.shape == (4 * 2048, 1024 + 2048 + 2048)
    assert model.text.from_summary.in_features == 5 * 1024
    assert model.visual.w_va.weight.shape == (512, 1024)
