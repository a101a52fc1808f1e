"""Small random models of many families, and a tokenizer for them, made without any download."""

from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from probestats import statements

VOCABULARY = 500
_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 96,
    "bos_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
    # Large enough for attention and positions to matter.
    "initializer_range": 0.2,
}
_GATED = {"intermediate_size": 48, "num_key_value_heads": 2}
SHARING = {
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 48},
    "gptj": {"rotary_dim": 4},
    "llama": _GATED,
    "mistral": {**_GATED, "sliding_window": 16},
    "mixtral": {**_GATED, "num_local_experts": 3},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2},
    "phi": {"intermediate_size": 48},
    "phi3": {**_GATED, "original_max_position_embeddings": 96},
    "qwen2": _GATED,
    "qwen3": {**_GATED, "head_dim": 8},
    "gemma2": {**_GATED, "head_dim": 8},
    "gemma3_text": {**_GATED, "head_dim": 8, "sliding_window": 16},
}
OTHER_DECODERS = {
    "gpt_neo": {"attention_types": [[["global", "local", "local"], 1]], "window_size": 4},
    "bloom": {},
    "mpt": {"max_seq_len": 96},
    "falcon": {},
    "lfm2": {**_GATED, "layer_types": ["conv", "full_attention", "conv"]},
}
ENCODERS = {
    "bert": {"intermediate_size": 48},
    "roberta": {"intermediate_size": 48},
    "distilbert": {"hidden_dim": 48},
    "t5": {"d_ff": 48, "d_kv": 8, "num_decoder_layers": 3},
}
FAMILIES = SHARING | OTHER_DECODERS | ENCODERS
CHAT = "{{ bos_token }}" + (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}assistant:"
)


def model(family, seed=0, attention=None, **changes):
    config = transformers.AutoConfig.for_model(family, **_COMMON | FAMILIES[family] | changes)
    loader = transformers.AutoModel if family in ENCODERS else transformers.AutoModelForCausalLM
    torch.manual_seed(seed)
    attention = attention or ("eager" if family == "gemma2" else None)
    return loader.from_config(config, attn_implementation=attention).eval()


def with_lora(network):
    import peft

    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=2, target_modules=["v_proj"], init_lora_weights=False, task_type="CAUSAL_LM"
    )
    return peft.get_peft_model(network, config).eval()


def multimodal():
    text = transformers.LlamaConfig(**_COMMON, **_GATED)
    vision = transformers.CLIPVisionConfig(
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        image_size=32,
    )
    config = transformers.LlavaConfig(vision_config=vision, text_config=text, image_token_index=1)
    return transformers.LlavaForConditionalGeneration(config).eval()


@cache
def _trained():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = statements.load(["sp_en_trans", "element_symb"])["text"].tolist()
    core.train_from_iterator(texts + ["It is: True", "It is: False"] * 200, trainer)
    return core.to_str()


def tokenizer(adds="<s> $A", **options):
    core = Tokenizer.from_str(_trained())
    core.post_processor = processors.TemplateProcessing(
        single=adds, special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=CHAT, **options
    )


def save(folder, family="llama", **options):
    model(family, **options).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder
