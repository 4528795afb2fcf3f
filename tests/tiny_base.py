"""A SmolVLM of two small layers with random weights, written by transformers, with a tokeniser of its own."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from toy import ANIMALS, COLOURS, WITH_FACTUAL

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<fake_token_around_image>", "<global-img>", "<image>"]
SPECIAL += ["<end_of_utterance>"]


def make_base(folder):
    from transformers import Idefics3Config, Idefics3ForConditionalGeneration

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    texts = [
        f" {form.format(colour, animal)}" for form in WITH_FACTUAL.values() for colour in COLOURS for animal in ANIMALS
    ]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*texts, "Assistant: Give a short caption for this image."], trainer)
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 6}
    config = Idefics3Config(
        vision_config=sizes | {"image_size": 32, "patch_size": 4, "initializer_range": 0.1},
        text_config=sizes | {"num_key_value_heads": 2, "vocab_size": tokenizer.get_vocab_size(), "pad_token_id": 0},
        image_token_id=SPECIAL.index("<image>"),
        pad_token_id=0,
        tie_word_embeddings=False,
    )
    model = Idefics3ForConditionalGeneration(config)
    random = torch.Generator().manual_seed(0)
    for name, weight in sorted(model.named_parameters()):
        if weight.ndim > 1:
            weight.data = (
                torch.randn(weight.shape, generator=random) * weight[0].numel() ** -0.5 * (1 + 2 * ("lm_head" in name))
            )
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
