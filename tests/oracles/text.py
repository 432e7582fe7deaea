"""Writes real tokenizers and chat templates into a folder, with what llama.cpp and transformers make of them.

    python tests/oracles/text.py FOLDER && FORMWORK_ORACLES=FOLDER cargo test --lib real_tokenizers -- --ignored

Needs transformers and diskcache. The vocabularies and templates are those in llama.cpp's source.
"""

import datetime
import functools
import sys
from pathlib import Path
from unittest import mock

import llama
import numpy as np
from chats import CHATS, TEXTS, as_chats, by_transformers, write
from transformers.utils import chat_template_utils

FOLDER, MODELS = Path(sys.argv[1]), llama.SOURCE / "models"
PLAIN = "{{ bos_token }}{{ messages[-1].content }}"
TEMPLATES = {
    "meta-llama-Llama-3.1-8B-Instruct": "llama-bpe",
    "meta-llama-Llama-3.2-3B-Instruct": "llama-bpe",
    "meta-llama-Llama-3.3-70B-Instruct": "llama-bpe",
    "mistralai-Mistral-Nemo-Instruct-2407": "llama-spm",
    "Mistral-Small-3.2-24B-Instruct-2506": "llama-spm",
    "Qwen-Qwen2.5-7B-Instruct": "qwen2",
    "Qwen-Qwen3-0.6B": "qwen2",
    "google-gemma-2-2b-it": "llama-spm",
    "microsoft-Phi-3.5-mini-instruct": "phi-3",
    "HuggingFaceTB-SmolLM3-3B": "llama-bpe",
}
LLAMA_CPP_TEXTS = (MODELS / "ggml-vocab-gpt-2.gguf.inp").read_text().split("\n__ggml_vocab_test__\n")[1:-1]


@functools.cache
def read_fields(path):
    return llama.gguf.GGUFReader(path).fields


def rewrite(vocabulary, name, template, changes=lambda settings: None):
    """A GGUF file with the vocabulary of another, and only as much else as is needed to read that."""
    fields = read_fields(vocabulary)
    settings = {key: field.contents() for key, field in fields.items() if key.startswith(("tokenizer", "general.name"))}
    settings["tokenizer.chat_template"] = template
    changes(settings)
    writer = llama.gguf.GGUFWriter(FOLDER / f"{name}.gguf", "llama")
    for key, value in settings.items():
        writer.add_key_value(key, value, *fields[key].types if key in fields else [writer_type(value)])
    sizes = {"block_count": 1, "embedding_length": 32, "feed_forward_length": 32, "context_length": 4096}
    for key, size in (sizes | {"attention.head_count": 1}).items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_tensor("token_embd.weight", np.zeros((1, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    return FOLDER / f"{name}.gguf"


def writer_type(value):
    return llama.gguf.GGUFValueType.get_type(value)


def like_gemma(settings):
    """Gemma 3 puts no space before a text, and has runs of blanks as tokens of their own."""
    settings["tokenizer.ggml.add_space_prefix"] = False
    for token, run in enumerate([blank * count for blank in " \n" for count in range(2, 32)], start=31900):
        settings["tokenizer.ggml.tokens"][token], settings["tokenizer.ggml.token_type"][token] = run, 4


def splitter(name):
    return lambda settings: settings.update({"tokenizer.ggml.pre": name})


def render(template, messages, **tokens):
    def attempt(messages):
        options = {"add_generation_prompt": True, "enable_thinking": False, **tokens}
        return chat_template_utils.render_jinja_template([messages], chat_template=template, **options)[0][0]

    if "System role not supported" in template:
        both = f"{messages[0]['content']}\n\n{messages[1]['content']}"
        return attempt([{"role": "user", "content": both}, *messages[2:]])
    return attempt(messages)


def by_llama_cpp(path, template, chats):
    model, cases = llama.load(path, vocabulary_only=True), []
    bos, eos = (model.token_get_text(token) for token in (model.token_bos(), model.token_eos()))
    for messages in chats:
        prompt = (
            bos + messages[0]["content"]
            if template == PLAIN
            else render(template, messages, bos_token=bos, eos_token=eos)
        )
        if model.add_bos_token() and not prompt.startswith(bos):
            prompt = bos + prompt
        cases.append({"messages": messages, "prompt": prompt, "tokens": model.tokenize(prompt.encode(), False, True)})
    return {"model": str(path), "cases": cases}


def models():
    texts = as_chats(LLAMA_CPP_TEXTS + TEXTS)
    vocabularies = {
        name: MODELS / f"ggml-vocab-{name}.gguf" for name in ("llama-spm", "phi-3", "llama-bpe", "qwen2", "gpt-2")
    }
    for name, path in (vocabularies | {"smollm": llama.PEER / "gguf/135M-Q8_0.gguf"}).items():
        yield by_llama_cpp(rewrite(path, name, PLAIN), PLAIN, texts)
    yield by_llama_cpp(rewrite(vocabularies["llama-spm"], "like-gemma", PLAIN, like_gemma), PLAIN, texts)
    for name in ("smaug-bpe", "tekken", "gpt-4o"):
        yield by_llama_cpp(rewrite(vocabularies["llama-bpe"], name, PLAIN, splitter(name)), PLAIN, texts)
    for name, vocabulary in TEMPLATES.items():
        template = (MODELS / f"templates/{name}.jinja").read_text()
        yield by_llama_cpp(rewrite(vocabularies[vocabulary], name, template), template, CHATS)
    for name in ("SmolLM2-135M-Instruct", "SmolLM3-3B"):
        yield by_transformers(f"HuggingFaceTB/{name}", CHATS + texts)


FOLDER.mkdir(parents=True, exist_ok=True)
with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: datetime.datetime(2024, 7, 26))):
    write(FOLDER, models())
