"""A model folder with Unlimited-OCR's architecture, a tiny decoder, and no weights."""

import json

BOS, EOS, PAD = "<s>", "</s>", "<｜▁pad▁｜>"
BOS_ID, IMAGE_ID, PAGE_ID = 0, 128815, 128827
VOCABULARY = 129280
FIRST_BYTE_ID = 3
SPECIAL = {BOS_ID: BOS, 1: EOS, 2: PAD, IMAGE_ID: "<image>", PAGE_ID: "<PAGE>"}
WIDTH = 128

DECODER = {
    "vocab_size": VOCABULARY,
    "bos_token_id": BOS_ID,
    "eos_token_id": 1,
    "max_position_embeddings": 32768,
    "num_hidden_layers": 2,
    "hidden_size": WIDTH,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "v_head_dim": WIDTH // 2,
    "sliding_window_size": 128,
    "use_mla": False,
    "kv_lora_rank": None,
    "q_lora_rank": None,
    "qk_nope_head_dim": 0,
    "qk_rope_head_dim": 0,
    "intermediate_size": 256,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 128,
    "n_routed_experts": 8,
    "n_shared_experts": 2,
    "num_experts_per_tok": 2,
    "topk_method": "greedy",
    "n_group": 1,
    "topk_group": 1,
    "torch_dtype": "bfloat16",
}
# The engines build the image encoders at their full size, whatever the configuration says.
VISION = {
    "model_type": "vision",
    "image_size": 1024,
    "width": {
        "sam_vit_b": {"width": 768, "layers": 12, "heads": 12, "downsample_channels": [512, 1024]},
        "clip-l-14-224": {"width": 1024, "layers": 24, "heads": 16, "patch_size": 14},
    },
}


def write_unlimited_ocr(folder):
    resolutions = {"candidate_resolutions": [[1024, 1024]]}
    files = {
        "config": {
            "architectures": ["UnlimitedOCRForCausalLM"],
            "model_type": "unlimited-ocr",
            "language_config": DECODER | {"architectures": ["DeepseekOCRForCausalLM"]},
            "vision_config": VISION,
            "projector_config": {"projector_type": "linear", "input_dim": 2048, "n_embed": WIDTH},
            "global_view_pos": "head",
            "tile_tag": "2D",
            **DECODER,
            **resolutions,
        },
        "processor_config": {
            "processor_class": "UnlimitedOCRHFProcessor",
            "patch_size": 16,
            "downsample_ratio": 4,
            "image_token": "<image>",
            "pad_token": PAD,
            **resolutions,
        },
        "tokenizer_config": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": BOS,
            "eos_token": EOS,
            "pad_token": PAD,
        },
        "tokenizer": _tokenizer(),
    }
    folder.mkdir()
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def token_ids(text):
    return [FIRST_BYTE_ID + byte for byte in text.encode()]


def _tokenizer():
    """One token for each byte. Made-up words fill the other ids, so that any reply is text."""
    words = [f"w{number}" for number in range(VOCABULARY)]
    words[FIRST_BYTE_ID : FIRST_BYTE_ID + 256] = _byte_characters()
    for number, word in SPECIAL.items():
        words[number] = word
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    by_byte = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": word, "special": True, **plain}
            for number, word in SPECIAL.items()
        ],
        "pre_tokenizer": by_byte,
        "decoder": by_byte,
        "model": {"type": "BPE", "vocab": {w: n for n, w in enumerate(words)}, "merges": []},
    }


def _byte_characters():
    """How byte-level tokenizers spell each byte: the unprintable ones move up past 255."""
    spare = iter(range(256, 512))
    return [
        chr(byte if chr(byte).isprintable() and byte != ord(" ") else next(spare))
        for byte in range(256)
    ]
