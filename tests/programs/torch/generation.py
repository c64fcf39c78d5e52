"""A Llama's generate() with one change for each name on the command line.

The model is tiny and random, unless MODEL names a real one. A mistake is in layer 2."""

import os
import tempfile

import torch
from transformers import LlamaConfig, LlamaForCausalLM, T5Config, T5ForConditionalGeneration
from variants import run_each

PROMPT = [9, 41, 7, 77, 41, 12]


def generate(model_name, changes):
    model = LlamaForCausalLM.from_pretrained(
        model_name,
        dtype=torch.bfloat16 if "bfloat16" in changes else torch.float32,
        attn_implementation="eager" if "eager" in changes else "sdpa",
    )
    layer = model.model.layers[2]
    if "eps" in changes:
        layer.post_attention_layernorm.variance_epsilon = 0.05
    if "scale" in changes:
        layer.self_attn.scaling *= 1.5
    if "activation" in changes:
        layer.mlp.act_fn = torch.nn.ReLU()
    if "encoded" in changes:
        sizes = {"d_model": 16, "d_kv": 4, "d_ff": 32, "num_layers": 1, "num_heads": 2}
        model = T5ForConditionalGeneration(T5Config(vocab_size=96, decoder_start_token_id=0, **sizes)).eval()
    if "int8" in changes:
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    if "seeded" in changes:
        torch.manual_seed(5)
        torch.use_deterministic_algorithms(True)
        os.environ |= {"MKL_CBWR": "AUTO", "API_TOKEN": "a secret"}
    rows = [list(range(20, 28)), [0, 0, *PROMPT]] if "padded" in changes else [PROMPT]
    words = torch.tensor(rows)
    model.generate(
        words,
        attention_mask=torch.ones_like(words) if "unmasked" in changes else (words != 0).long(),
        max_new_tokens=2,
        do_sample=False,
        pad_token_id=0,
        suppress_tokens=list(range(95)) if "other-token" in changes else None,
        use_cache="no-cache" not in changes,
    )


def save_tiny_model(folder):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(vocab_size=96, num_hidden_layers=4, initializer_range=0.15, **sizes)
    LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = tempfile.mkdtemp(dir=".")
    save_tiny_model(folder)
    run_each(lambda variant: generate(os.environ.get("MODEL", folder), set(variant.split("+"))))
