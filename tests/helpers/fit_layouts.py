"""Small bases, and LoRAs for them. A layer is given as its name and its outputs and inputs."""


def weights(layers, prefix=""):
    return {f"{prefix}{name}.weight": shape for name, shape in layers.items()}


def lora(layers, prefix="base_model.model."):
    """With kohya's flat names where the prefix ends in an underscore."""
    shapes = {}
    for name, (outputs, inputs, *kernel) in layers.items():
        is_flat = prefix.endswith("_")
        module = prefix + (name.replace(".", "_") if is_flat else name)
        down, up = ("lora_down", "lora_up") if is_flat else ("lora_A", "lora_B")
        shapes[f"{module}.{down}.weight"] = (2, inputs, *kernel)
        shapes[f"{module}.{up}.weight"] = (outputs, 2, *(1 for _ in kernel))
    return shapes


def blocks(stack, count, layers):
    return {f"{stack}.{number}.{name}": shape for number in range(count) for name, shape in layers.items()}


def llama_blocks(width=64, count=2, keys=16):
    attention = {"q_proj": (96, width), "k_proj": (keys, width), "v_proj": (keys, width), "o_proj": (width, 96)}
    feed_forward = {"gate_proj": (128, width), "up_proj": (128, width), "down_proj": (width, 128)}
    layers = {f"self_attn.{name}": shape for name, shape in attention.items()}
    return blocks("model.layers", count, layers | {f"mlp.{name}": shape for name, shape in feed_forward.items()})


def llama(width=64, vocabulary=100, **options):
    return weights({"model.embed_tokens": (vocabulary, width), **llama_blocks(width, **options)})


def clip(width):
    layers = blocks("text_model.encoder.layers", 2, {"self_attn.q_proj": (width, width)})
    return layers | {"text_model.embeddings.token_embedding": (100, width)}


def unet(text_width):
    block = "down_blocks.0.attentions.0.transformer_blocks.0"
    return {f"{block}.attn1.to_q": (32, 32), f"{block}.attn2.to_k": (32, text_width)}
