"""The names and shapes of small models of well-known kinds."""

WIDTH = 64


def attention(path, keys=WIDTH, names=("q_proj", "k_proj", "v_proj", "o_proj")):
    rows = (WIDTH, keys, keys, WIDTH)
    return {f"{path}.{name}.weight": (count, WIDTH) for name, count in zip(names, rows, strict=True)}


def gated(path, inner=160):
    return {
        f"{path}.gate_proj.weight": (inner, WIDTH),
        f"{path}.up_proj.weight": (inner, WIDTH),
        f"{path}.down_proj.weight": (WIDTH, inner),
    }


def language_model(blocks, with_experts=(), linear=(), prefix="model"):
    shapes = {f"{prefix}.embed_tokens.weight": (1000, WIDTH), f"{prefix}.norm.weight": (WIDTH,)}
    for number in range(blocks):
        path = f"{prefix}.layers.{number}"
        shapes |= {f"{path}.{norm}_layernorm.weight": (WIDTH,) for norm in ("input", "post_attention")}
        if number in linear:
            shapes[f"{path}.linear_attn.in_proj_qkvz.weight"] = (192, WIDTH)
            shapes[f"{path}.linear_attn.out_proj.weight"] = (WIDTH, WIDTH)
        else:
            shapes |= attention(f"{path}.self_attn", keys=16)
        if number in with_experts:
            shapes[f"{path}.mlp.gate.weight"] = (4, WIDTH)
            for expert in range(4):
                shapes |= gated(f"{path}.mlp.experts.{expert}", inner=32)
        else:
            shapes |= gated(f"{path}.mlp")
    return shapes


def config(blocks, **changes):
    return {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "num_hidden_layers": blocks,
        "hidden_size": WIDTH,
        "intermediate_size": 160,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "vocab_size": 1000,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
        **changes,
    }


def plain_blocks(path, blocks, with_cross_attention=False):
    shapes = {}
    for number in range(blocks):
        block = f"{path}.layers.{number}"
        shapes |= attention(f"{block}.self_attn")
        shapes |= attention(f"{block}.encoder_attn") if with_cross_attention else {}
        shapes |= {f"{block}.fc1.weight": (256, WIDTH), f"{block}.fc2.weight": (WIDTH, 256)}
    return shapes


def detector():
    shapes = {f"bbox_predictor.layers.{n}.weight": (rows, WIDTH) for n, rows in enumerate((WIDTH, WIDTH, 4))}
    shapes["class_labels_classifier.weight"] = (10, WIDTH)
    shapes |= plain_blocks("model.decoder", 3, with_cross_attention=True) | plain_blocks("model.encoder", 2)
    return shapes | {"model.query_position_embeddings.weight": (10, WIDTH)}


def resnet():
    shapes = {"conv1.weight": (16, 3, 7, 7), "fc.weight": (10, 64)}
    for stage, channels in enumerate((16, 32, 64), 1):
        for block in range(2):
            for number in (1, 2):
                shapes[f"layer{stage}.{block}.conv{number}.weight"] = (channels, channels, 3, 3)
    return shapes


def vision_tower():
    shapes = {"vision_tower.vision_model.embeddings.patch_embedding.weight": (WIDTH, 3, 14, 14)}
    return shapes | plain_blocks("vision_tower.vision_model.encoder", 2)


def llama_in_gguf(width, blocks, tokens):
    """Every tensor that llama.cpp asks of a Llama, with square matrices."""
    matrices = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    block = dict.fromkeys(matrices, (width, width)) | dict.fromkeys(("attn_norm", "ffn_norm"), (width,))
    shapes = {f"blk.{number}.{name}.weight": shape for number in range(blocks) for name, shape in block.items()}
    return shapes | {"token_embd.weight": (tokens, width), "output_norm.weight": (width,)}
