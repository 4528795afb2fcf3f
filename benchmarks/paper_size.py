"""3M at the paper's size, with random weights, against plain transcriptions of its equations."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import Result, timed
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from threem.config import ModelConfig
from threem.data import Row
from threem.features.photo_features import PhotoFeatures
from threem.models.base import Batch, Inputs
from threem.presets import make_config
from threem.request import Request
from threem.runtime import Runtime
from threem.runtime.onednn import frozen_linear
from threem.store.manifest import Manifest, Style
from threem.store.saved import Model
from threem.text.vocabulary import END, PAD, START, Habit, Vocabulary
from threem.training.batches import TrainingData
from threem.training.distributed import DistributedContext
from threem.training.trainer import StageTrainer
from threem.writers.local import writer_for

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plain_three_m import PlainThreeM

WORDS, LONGEST, BEAM, WIDTH, CELLS = 10_000, 16, 5, 2048, 49
CAPTIONS = 7  # of a photo, as in FlickrStyle
random = np.random.default_rng(0)


def sentence(shortest: int, longest: int) -> str:
    return " ".join(f"w{word}" for word in random.integers(WORDS, size=random.integers(shortest, longest + 1)))


def photo() -> PhotoFeatures:
    grid = random.random((CELLS, WIDTH), np.float32).astype(np.float16)
    return PhotoFeatures(grid.mean(0), grid, tuple(sentence(4, 10) for _ in range(5)))


def new_model() -> Model:
    styles = tuple(Style(name=name, captions=1, habit=Habit(False, False)) for name in ("factual", "other"))
    manifest = Manifest(config=make_config(preset="paper"), styles=styles, pooled_width=WIDTH, grid_width=WIDTH)
    return Model.untrained(manifest, Vocabulary(f"w{word}" for word in range(WORDS)))


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    yield from decoding(runtime, 50 if runtime.device.type == "cpu" else 800)
    yield training(runtime)


def decoding(runtime: Runtime, count: int) -> Iterator[Result]:
    """No caption may end early, so that both sides take the same number of steps."""
    model, photos = new_model(), [photo() for _ in range(count)]
    model.network.eval().to(runtime.device).output.bias.data[END] = -1e4
    with torch.inference_mode():
        inputs = Inputs.of(photos[:1], model.vocabulary, runtime.device)
        dense = [model.vocabulary.encode(caption) for caption in photos[0].dense]
        plain = timed(partial(plain_search, PlainThreeM(model.network), inputs, dense))
    arithmetic = count * useful_arithmetic(model.manifest.config.model, sum(map(len, dense)))
    model.network.prepare(runtime)
    writer, wanted = writer_for(model, runtime), [(at, "factual") for at in range(count)]
    ours = timed(lambda: writer.decode(photos, [Request(*one) for one in wanted], writer.decoding(beam=BEAM)))
    yield Result("3M at the paper's size, beam 5, a caption", ours / count, "the plain equations", plain)
    rate, best = arithmetic / ours / 1e9, best_product(runtime) / 1e9
    yield Result(
        "The same, as useful arithmetic", rate, "the best large product", best, "GFLOP/s", f"{rate / best:.0%}"
    )


def plain_search(paper: PlainThreeM, inputs: Inputs, dense: list[list[int]]) -> None:
    seen, beams = paper.encode(inputs.pooled[0], inputs.grid[0], dense), [(0.0, START, paper.start())]
    for _ in range(LONGEST + 1):
        options = []
        for total, token, state in beams:
            logprobs, after = paper.step(seen, 0, token, state)
            best = zip(*(part.tolist() for part in logprobs.topk(BEAM)), strict=True)
            options += [(total + logprob, word, after) for logprob, word in best]
        beams = sorted(options, key=lambda option: -option[0])[:BEAM]


def useful_arithmetic(size: ModelConfig, dense_words: int) -> float:
    """The operations in one caption's matrix products, with all that never changes projected once."""
    hidden, feature, gates = size.hidden_size, size.feature_size, 4 * size.hidden_size
    step = 2 * (gates * (size.word_size + 4 * hidden + feature) + hidden * size.attention_size) + hidden * WORDS
    once = (CELLS + 1) * WIDTH * feature + dense_words * 4 * feature * (size.word_size + feature)
    once += gates * (6 * feature + 2 * size.style_size) + (CELLS + dense_words) * feature * size.attention_size
    return 2.0 * (once + (1 + BEAM * LONGEST) * step)


def best_product(runtime: Runtime) -> float:
    size = 2048 if runtime.device.type == "cpu" else 8192
    x, weight = torch.randn(2, size, size).to(runtime.device, runtime.dtype)
    layers = [frozen_linear(weight), runtime.freeze_and_pack(nn.Sequential(frozen_linear(weight.clone())))]
    return 2 * size**3 / min(timed(lambda layer=layer: layer(x), 5) for layer in layers)


def training(runtime: Runtime) -> Result:
    model, photos = new_model(), {str(at): photo() for at in range(18)}
    rows = [Row(image, sentence(6, LONGEST), "factual") for image in photos for _ in range(CAPTIONS)]
    model.network.prepare(runtime, training=True)
    feed = TrainingData(rows, photos, model, runtime.device)
    worker = StageTrainer(
        model.network, model.network.stages(feed.config, feed.corpus())[0], 1, feed, runtime, DistributedContext()
    )
    [step], config, repeats = worker.schedule.steps(0), model.manifest.config.model, 1 + 4 * torch.cuda.is_available()
    worker.enter()
    ours = timed(partial(worker.update, step, 0, 0, 0), repeats)
    batch = feed.load(step, 0, 0)
    del worker, model
    plain = BatchedPlain(config).to(runtime.device)
    optimiser = torch.optim.Adam(plain.parameters())

    def update() -> None:
        optimiser.zero_grad()
        plain(batch).backward()
        nn.utils.clip_grad_value_(plain.parameters(), 0.1)
        optimiser.step()

    work = f"3M at the paper's size, a training step of {len(rows)} captions"
    return Result(work, ours, "the equations batched, in fp32", timed(update, repeats))


class BatchedPlain(nn.Module):
    """Equations 1-9 with a batch axis and padding, and nothing else done to them."""

    def __init__(self, size: ModelConfig) -> None:
        super().__init__()
        hidden, feature, self.size = size.hidden_size, size.feature_size, size
        self.words, self.styles = nn.Embedding(WORDS + 4, size.word_size), nn.Embedding(2, size.style_size)
        self.style, self.dense = nn.Linear(size.style_size, size.style_size), nn.LSTMCell(size.word_size, feature)
        self.pooled, self.grid, self.output = (
            nn.Linear(WIDTH, feature),
            nn.Linear(WIDTH, feature),
            nn.Linear(hidden, WORDS + 4),
        )
        self.dropout = nn.Dropout(size.dropout)
        self.branches = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.LSTMCell(hidden + summary + size.word_size + size.style_size, hidden),
                    *(nn.Linear(width, size.attention_size) for width in (feature, hidden)),
                    nn.Linear(size.attention_size, 1),
                    nn.LSTMCell(feature + hidden, hidden),
                ]
            )
            for summary in (5 * feature, feature)
        )

    def forward(self, batch: Batch) -> Tensor:
        pooled, grid, dense = (part[batch.photo] for part in vars(batch.inputs).values())
        state, cells = None, []
        for word in dense.flatten(0, 1).T:
            state = self.dense(self.dropout(self.words(word).relu()), state)
            cells.append(state[1])
        text = state[0].view(len(dense), -1), torch.stack(cells, 1).view(len(dense), -1, self.size.feature_size)
        visual = self.dropout(self.pooled(pooled).relu()), self.dropout(self.grid(grid).relu())
        h_att = c_att = h_lang = c_lang = pooled.new_zeros(len(dense), self.size.hidden_size)
        logits = []
        for word in batch.tokens[:, :-1].T:
            w, new = torch.cat([self.dropout(self.words(word).relu()), self.style(self.styles(batch.style))], 1), []
            for (attention, w_va, w_ha, w_a, language), (summary, v) in zip(self.branches, (text, visual), strict=True):
                h, c = attention(torch.cat([h_lang, summary, w], 1), (h_att, c_att))
                alpha = w_a((w_va(v) + w_ha(h)[:, None]).tanh()).softmax(1)
                new.append((h, c, *language(torch.cat([(alpha * v).sum(1), h], 1), (h_lang, c_lang))))
            h_att, c_att, h_lang, c_lang = (a + b for a, b in zip(*new, strict=True))
            c_att, c_lang = c_att / 2, c_lang / 2
            logits.append(self.output(sum(self.dropout(each[2]) for each in new)))
        return cross_entropy(torch.stack(logits, 2), batch.tokens[:, 1:], ignore_index=PAD)
