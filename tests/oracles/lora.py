"""Trains as `formwork learn` does, in PyTorch, with no scoring: lora.py MODEL EXAMPLES THREADS PRECISION"""

import json
import random
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class Adapted(torch.nn.Module):
    def __init__(self, frozen):
        super().__init__()
        self.frozen = frozen
        self.a = torch.nn.Linear(frozen.in_features, 8, bias=False)
        self.b = torch.nn.Linear(8, frozen.out_features, bias=False)
        torch.nn.init.zeros_(self.b.weight)

    def forward(self, rows):
        return self.frozen(rows) + self.b(self.a(rows.float())).to(rows.dtype)


def lesson(row):
    turns = [{"role": "system", "content": "Extract the record as JSON."}, {"role": "user", "content": row["text"]}]
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    reply = json.dumps(row["gold"], ensure_ascii=False) + tokenizer.eos_token
    return [tokenizer.encode(text, add_special_tokens=False) for text in (prompt, reply)]


name, examples, threads, precision = sys.argv[1:]
torch.set_num_threads(int(threads))
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, precision)).requires_grad_(False)
for module in list(model.modules()):
    for part, child in module.named_children():
        if part.endswith("_proj"):
            setattr(module, part, Adapted(child))
factors = [factor for factor in model.parameters() if factor.requires_grad]
optimiser = torch.optim.AdamW(factors)
with open(examples, encoding="utf-8") as lines:
    lessons = [lesson(json.loads(line)) for line in lines] * 3
random.shuffle(lessons)
for step, (prompt, reply) in enumerate(lessons):
    optimiser.param_groups[0]["lr"] = 5e-4 * min(1, (step + 1) / 10) * (1 - step / len(lessons))
    logits = model(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply), use_cache=False).logits[0]
    torch.nn.functional.cross_entropy(logits.float(), torch.tensor(reply)).backward()
    torch.nn.utils.clip_grad_norm_(factors, 1.0)
    optimiser.step()
    optimiser.zero_grad()
