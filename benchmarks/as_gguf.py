"""SmolVLM as the two 8-bit GGUF files that llama.cpp reads. conda-forge's build comes without a converter."""

import json
from collections.abc import Mapping
from pathlib import Path

import gguf
from torch import Tensor

from threem.pretrained.smolvlm import END_OF_TURN, SmolVLM

EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0
VISION_DEFAULTS = {"intermediate_size": 3072, "num_hidden_layers": 12, "layer_norm_eps": 1e-6}  # transformers'


def write_language(base: SmolVLM, path: Path) -> None:
    config, writer = base.config["text_config"], gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    special, ids = base.tokenizer.get_added_tokens_decoder(), range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([base.tokenizer.id_to_token(at) for at in ids])
    writer.add_token_types([gguf.TokenType.CONTROL if at in special else gguf.TokenType.NORMAL for at in ids])
    merges = json.loads(base.tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(base.ids(END_OF_TURN)[0])
    weights = {name.replace("text_model.", ""): one for name, one in base._weights().items() if not _sees(name)}
    for name, one in weights.items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp turns neighbours, and not halves, together
            weights[name] = one.unflatten(0, (-1, 2, config["head_dim"] // 2)).transpose(1, 2).flatten(0, 2)
    _finish(writer, weights, gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]))


def write_tower(base: SmolVLM, path: Path) -> None:
    config, writer = VISION_DEFAULTS | base.config["vision_config"], gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projector_scale_factor(base.config["scale_factor"])
    writer.add_vision_projection_dim(base.width)
    writer.add_vision_image_size(config["image_size"])
    writer.add_vision_patch_size(config["patch_size"])
    writer.add_vision_embedding_length(config["hidden_size"])
    writer.add_vision_feed_forward_length(config["intermediate_size"])
    writer.add_vision_block_count(config["num_hidden_layers"])
    writer.add_vision_head_count(config["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(config["layer_norm_eps"])
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    weights = {name: one for name, one in base._weights().items() if _sees(name)}
    _finish(writer, weights, gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, config["num_hidden_layers"]))


def _sees(name: str) -> bool:
    return name.startswith(("model.vision_model", "model.connector"))


def _finish(writer: gguf.GGUFWriter, weights: Mapping[str, Tensor], names: gguf.TensorNameMap) -> None:
    for name, one in weights.items():
        theirs, array = names.get_name(name, try_suffixes=(".weight", ".bias")), one.float().numpy()
        if array.ndim == 2 and "position" not in name:
            writer.add_tensor(theirs, gguf.quantize(array, EIGHT_BITS), raw_dtype=EIGHT_BITS)
        else:
            writer.add_tensor(theirs, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
