"""Writes logits.jsonl: what transformers and llama.cpp compute for a tiny model of each family.

Needs torch, transformers and diskcache. The weights follow from their names, so only their shapes are kept.
"""

import copy
import json
import tempfile
import zlib
from pathlib import Path

import llama
import numpy as np
import torch
import transformers

TOKENS = [(index * index * 7 + index * 3 + 1) % 48 for index in range(150)]
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "vocab_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 1024,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
WIDE_HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GEMMA = {
    "model_type": "gemma3_text",
    **WIDE_HEADS,
    "num_hidden_layers": 6,
    "query_pre_attn_scalar": 32,
    "sliding_window": 70,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}


def long_rope(original):
    factors = {"short_factor": [1 + pair / 8 for pair in range(12)], "long_factor": [1.0 + pair for pair in range(12)]}
    scaling = {"rope_scaling": {"type": "longrope", **factors}, "original_max_position_embeddings": original}
    return {"model_type": "phi3", "partial_rotary_factor": 0.75, "tie_word_embeddings": True, **scaling}


# Settings as the families' own files state them. Those in CONVERTED also go through llama.cpp.
CASES = {
    "llama3": {
        "model_type": "llama",
        "rope_theta": 500000.0,
        "rope_scaling": {**LLAMA3, "original_max_position_embeddings": 64},
    },
    "llama with biases": {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "mistral": {"model_type": "mistral", **WIDE_HEADS, "sliding_window": 20},
    "qwen2": {"model_type": "qwen2", "sliding_window": 20, "tie_word_embeddings": True, "rope_theta": 1e6},
    "qwen2 sliding": {"model_type": "qwen2", "sliding_window": 20, "use_sliding_window": True, "max_window_layers": 1},
    "qwen3": {"model_type": "qwen3", **WIDE_HEADS},
    "qwen3 yarn": {
        "model_type": "qwen3",
        **WIDE_HEADS,
        "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256},
    },
    "gemma3": GEMMA,
    "gemma3 rewritten": {**GEMMA, "query_pre_attn_scalar": 48, "sliding_window_pattern": 2, "num_hidden_layers": 2},
    "phi3": {"model_type": "phi3", "sliding_window": 70},
    "phi4": long_rope(512),
    "phi4 long": long_rope(64),
    "smollm3": {"model_type": "smollm3", "num_hidden_layers": 4},
}
CONVERTED = ["llama3", "qwen2", "qwen3", "qwen3 yarn", "gemma3", "phi4", "smollm3"]


def seeded(name, shape, gain=1):
    """As in src/load/tests/families.rs."""
    mixed = (np.arange(np.prod(shape), dtype=np.uint32) + np.uint32(zlib.crc32(name.encode()))) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)
    values = ((mixed ^ mixed >> 13) >> 8).astype(np.float32) / 2**24 - 0.5
    return (values / 2 + gain * ("norm" in name)).reshape(shape)


def case(name, settings, shapes, logits, **more):
    shapes = {name: list(map(int, shape)) for name, shape in shapes.items()}
    first_layer = {name: shape for name, shape in shapes.items() if ".0." in name or name.count(".") < 3}
    logits = [round(float(logit), 4) for logit in logits]
    return json.dumps({"name": name, "settings": settings, "tensors": first_layer, "logits": logits, **more}) + "\n"


def from_transformers(name, folder):
    settings = SIZES | CASES[name]
    config = transformers.AutoConfig.for_model(**copy.deepcopy(settings))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    with torch.no_grad():
        for tensor, weights in model.named_parameters():
            weights.copy_(torch.from_numpy(seeded(tensor, weights.shape, gain="gemma" not in name)))
        logits = model(torch.tensor([TOKENS])).logits[0, -1]
    model.save_pretrained(folder)
    if "rewritten" in name:
        settings = json.loads((folder / "config.json").read_text())
    return case(name, settings, {tensor: weights.shape for tensor, weights in model.named_parameters()}, logits)


def from_llama_cpp(name, folder):
    path, architecture = folder / "model.gguf", json.loads((folder / "config.json").read_text())["architectures"][0]

    def no_vocabulary(converter):
        converter.gguf_writer.add_tokenizer_model("none")
        if converter.model_arch not in (llama.gguf.MODEL_ARCH.LLAMA, llama.gguf.MODEL_ARCH.SMOLLM3):
            converter.gguf_writer.add_vocab_size(SIZES["vocab_size"])

    converter = llama.conversion.get_model_class(architecture)
    converter.set_vocab = no_vocabulary
    vocabulary = {"model": {"vocab": list(range(SIZES["vocab_size"]))}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    converter(folder, llama.gguf.LlamaFileType.ALL_F32, path).write()
    file = llama.gguf.GGUFReader(path, "r+")
    fixed = {tensor.name: tensor.data.tolist() for tensor in file.tensors if tensor.name.startswith("rope")}
    tensors = {tensor.name: tensor.data for tensor in file.tensors if tensor.name not in fixed}
    for tensor, weights in tensors.items():
        weights[...] = seeded(tensor, weights.shape)
    file.data.flush()
    prefixes = ("general.architecture", file.fields["general.architecture"].contents())
    settings = {key: field.contents() for key, field in file.fields.items() if key.startswith(prefixes)}

    parameters = llama.library.llama_context_default_params()
    parameters.type_k = parameters.type_v = parameters.flash_attn_type = 0
    parameters.n_ctx, parameters.n_threads, parameters.n_threads_batch = 256, 1, 1
    context = llama.internals.LlamaContext(model=llama.load(path), params=parameters, verbose=False)
    batch = llama.internals.LlamaBatch(n_tokens=len(TOKENS), embd=0, n_seq_max=1, verbose=False)
    batch.set_batch(TOKENS, 0, False)
    context.decode(batch)
    logits = context.get_logits_ith(-1)[: SIZES["vocab_size"]]
    return case(f"{name} in GGUF", settings, {name: data.shape for name, data in tensors.items()}, logits, fixed=fixed)


with Path(__file__).with_suffix(".jsonl").open("w") as output:
    for name in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            output.write(from_transformers(name, Path(scratch)))
            if name in CONVERTED:
                output.write(from_llama_cpp(name, Path(scratch)))
