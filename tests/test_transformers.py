"""The transformers writer on a tiny LLaVA, and the export of an adapter to peft."""

import json
import shutil

import pytest
import torch
import transformers
from peft import PeftModel

import threem
from threem.photos.loading import load_photo
from threem.pretrained.llama import DecodeCache
from threem.runtime import Runtime
from threem.store.saved import Model
from threem.writers.chat.base import Message

TEMPLATE = (
    "{% for part in messages[0].content %}{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}Assistant:"
)


@pytest.fixture(scope="module")
def llava(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llava")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=f"{base}/tokenizer.json", eos_token="<|im_end|>")
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    extra = {"patch_size": 8, "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"}
    transformers.LlavaProcessor(images, tokenizer, chat_template=TEMPLATE, **extra).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**sizes, image_size=16, patch_size=8),
        text_config=transformers.LlamaConfig(**sizes, vocab_size=len(tokenizer), initializer_range=0.5),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    torch.manual_seed(0)
    transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def writer(llava):
    return threem.Captioner.load(llava, precision="fp32")._writer


@pytest.fixture
def messages(toy):
    texts = ["A dog?", "A much longer question about the red dog <image> that is standing here?", "Cat"]
    return [Message(load_photo(toy.folder / f"p{n}.jpg"), text, 12, n / 2, n) for n, text in enumerate(texts)]


def test_a_reply_depends_on_its_seed_and_not_on_its_batch(writer, messages):
    together = writer.complete(messages, writer.decoding())
    alone = [writer.complete([one], writer.decoding())[0] for one in messages]
    assert [one.text for one in together] == [one.text for one in alone]
    assert [one.logprob for one in together] == pytest.approx([one.logprob for one in alone], abs=1e-3)


def test_greedy_equals_transformers_own(writer, llava, messages):
    processor = transformers.AutoProcessor.from_pretrained(llava)
    inputs = processor(images=messages[0].image, text="<image>A dog?Assistant:", return_tensors="pt")
    model = transformers.AutoModelForImageTextToText.from_pretrained(llava)
    tokens = model.generate(**inputs, max_new_tokens=12)[0, inputs["input_ids"].shape[1] :]
    assert writer.complete(messages[:1], writer.decoding())[0].text == processor.decode(
        tokens, skip_special_tokens=True
    )


@pytest.mark.parametrize("flag", ["--beam=2", "--sample", "--note=<image> Rex"])
def test_the_command_runs_it_within_the_limits(run, llava, toy, flag, monkeypatch):
    monkeypatch.setattr("threem.writers.chat.base.REASONING_TOKENS", 20)
    done = run("caption", toy.folder / "p0.jpg", "-m", llava, "-s", "title", "--max-chars=20", "--format=jsonl", flag)
    [line] = done.lines
    assert (done.status, len(line["caption"]) <= 20, line["logprob"] < 0) == (0, True, True)


def test_a_repositorys_own_code_never_runs(run, llava, toy, tmp_path):
    folder = shutil.copytree(llava, tmp_path / "custom")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForImageTextToText": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    done = run("caption", toy.folder / "p0.jpg", "-m", folder)
    assert (done.status, "never runs" in done.err, (tmp_path / "ran").exists()) == (2, True, False)


def test_pickled_weights_and_text_only_models_are_refused(run, llava, toy, tmp_path):
    folder = shutil.copytree(llava, tmp_path / "pickled")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    transformers.GPT2Config().save_pretrained(tmp_path / "text")
    for model in (folder, tmp_path / "text"):
        done = run("caption", toy.folder / "p0.jpg", "-m", model)
        assert (done.status, "cannot load" in done.err) == (2, True)


def test_an_exported_adapter_gives_the_same_hidden_states_in_stock_transformers(run, base, prompted_model, tmp_path):
    assert run("export", "-m", prompted_model, "-o", tmp_path).status == 0
    assert run("export", "-m", prompted_model, "-o", tmp_path).status == 2
    stock = transformers.AutoModelForImageTextToText.from_pretrained(base)
    tokens = torch.arange(10, 30)[None]
    with torch.no_grad():
        untouched = stock.model(input_ids=tokens).last_hidden_state
        PeftModel.from_pretrained(stock, tmp_path)
        adapted = stock.model(input_ids=tokens).last_hidden_state
        network = Model.load(prompted_model).network
        network.prepare(Runtime.choose("cpu", "fp32"))
        language = network.language
        prefix = language.prefill(language.embed(tokens[:, :1]))
        ours, _ = DecodeCache(language, prefix, torch.tensor([0])).extend(language.embed(tokens[:, 1:]))
    torch.testing.assert_close(ours, adapted[:, 1:], atol=1e-3, rtol=1e-3)
    assert not torch.allclose(adapted, untouched, atol=0.1)


def test_a_model_with_no_adapter_has_nothing_to_export(run, toy_model, tmp_path):
    assert run("export", "-m", toy_model, "-o", tmp_path).status == 2
