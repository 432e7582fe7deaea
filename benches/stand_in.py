"""Seeded weights of a Llama's shape, for a machine that cannot download the real ones. Needs torch and transformers.

Noise would write replies of any length, and be repaired for ever. So the first two layers learn the
replies by heart, and the others, which cost the same time whatever they hold, stay faint noise.
"""

import os
import random
from pathlib import Path

import torch  # type: ignore[import-not-found, unused-ignore]
import transformers  # type: ignore[import-not-found, unused-ignore]
from safetensors.torch import save_file  # type: ignore[import-not-found, unused-ignore]

LEARNING_LAYERS = 2
STEPS = 800
DOCUMENTS_PER_STEP = 24
NOISE = 0.02


def make(folder: Path, prompts: list[str], replies: list[str]) -> None:
    """Puts model.safetensors beside the folder's config.json and tokenizer."""
    torch.manual_seed(1)
    random.seed(1)
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    config = transformers.AutoConfig.from_pretrained(folder)
    layers, config.num_hidden_layers = config.num_hidden_layers, LEARNING_LAYERS
    model = transformers.AutoModelForCausalLM.from_config(config).float()  # type: ignore[no-untyped-call]
    pairs = [
        (tokenizer.encode(prompt), tokenizer.encode(reply + tokenizer.eos_token))
        for prompt, reply in zip(prompts, replies, strict=True)
    ]
    opening = list(os.path.commonprefix([prompt for prompt, _ in pairs]))
    optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), fused=True)

    for step in range(STEPS):
        # One sequence holds the opening once, and then documents that see only it and themselves.
        rows = [(token, position, 0, False) for position, token in enumerate(opening)]
        for owner, (prompt, reply) in enumerate(random.sample(pairs, min(DOCUMENTS_PER_STEP, len(pairs))), start=1):
            rows += [(token, at, owner, at >= len(prompt)) for at, token in enumerate(prompt + reply)][len(opening) :]
        tokens, positions, owners, in_reply = torch.tensor(rows).T
        seen = ((owners[:, None] == owners) | (owners == 0)).tril()
        with torch.autocast(tokens.device.type, torch.bfloat16):
            hidden = model.model(tokens[None], seen[None, None], positions[None]).last_hidden_state[0]
            scored = in_reply[1:].bool()
            loss = torch.nn.functional.cross_entropy(model.lm_head(hidden[:-1][scored]), tokens[1:][scored])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.param_groups[0]["lr"] = 3e-4 * min((step + 1) / 30, 1 - step / STEPS)
        optimiser.step()
        optimiser.zero_grad()
    print(f"the stand-in's last loss: {loss.item():.4f}", flush=True)

    weights = {name: tensor.detach() for name, tensor in model.named_parameters()}
    for layer in range(LEARNING_LAYERS, layers):
        for name, like in model.model.layers[0].named_parameters():
            spread = NOISE**2 if "o_proj" in name or "down_proj" in name else NOISE
            noise = torch.randn_like(like) * spread + ("norm" in name)
            weights[f"model.layers.{layer}.{name}"] = noise.bfloat16()
    save_file({name: tensor.bfloat16().cpu() for name, tensor in weights.items()}, folder / "model.safetensors")
    del weights, model, optimiser
    torch.cuda.empty_cache()
