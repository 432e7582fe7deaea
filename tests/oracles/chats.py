"""Writes what transformers makes of chats with SmolLM2's real tokenizer and template. text.py does so for more models.

    python tests/oracles/chats.py FOLDER && FORMWORK_ORACLES=FOLDER cargo test --lib real_tokenizers -- --ignored

Needs transformers and jinja2.
"""

import json
import random
import sys
from pathlib import Path

from huggingface_hub import snapshot_download
from transformers import PreTrainedTokenizerFast

TURNS = [("system", "Return JSON."), ("user", "Zoë, 36"), ("assistant", '{"a": 1}'), ("user", "Kurt\n\nwas  71")]
CHATS = [[{"role": role, "content": text} for role, text in TURNS[:count]] for count in (2, 4)]
FRAGMENTS = [
    *"  \n\n\t\r.,'\"/{}_-$€éÉßñжЖ中文ก😀\u00a0\u0301▁",
    "'s",
    "'LL",
    "the",
    "Total",
    "USD",
    "camelCase",
    "7",
    "12345",
]
random.seed(1)
TEXTS = ["".join(random.choices(FRAGMENTS, k=random.randint(1, 30))) for _ in range(1000)]
TEXTS += [" " * count + "x" + "\n" * count for count in range(1, 70)]


def as_chats(texts):
    return [[{"role": "user", "content": text}] for text in texts]


def by_transformers(repository, chats):
    folder = snapshot_download(repository, allow_patterns=["*config.json", "tokenizer.json", "*.jinja"])
    tokenizer, cases = PreTrainedTokenizerFast.from_pretrained(folder), []
    for messages in chats:
        prompt = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        cases.append(
            {"messages": messages, "prompt": prompt, "tokens": tokenizer.encode(prompt, add_special_tokens=False)}
        )
    return {"model": folder, "cases": cases}


def write(folder, models):
    (folder / "text.json").write_text(json.dumps(list(models)))


if __name__ == "__main__":
    write(Path(sys.argv[1]), [by_transformers("HuggingFaceTB/SmolLM2-135M-Instruct", CHATS + as_chats(TEXTS))])
