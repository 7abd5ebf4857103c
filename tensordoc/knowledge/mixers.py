"""These tell one mixer of tokens from another: a recurrent layer's name, and how attention gets positions."""

_DECAY, _WRITE_STRENGTH = "A_log|ssm_a", "b_proj|in_proj_ba?|ssm_ba|ssm_beta"
# A mixer has a tensor for each pattern, in transformers' names or in llama.cpp's. The first row that fits wins.
MIXERS = {
    "Kimi Delta Attention": (_DECAY, _WRITE_STRENGTH, "f_a_proj|ssm_f_a"),
    "Gated DeltaNet": (_DECAY, _WRITE_STRENGTH, "a_proj|in_proj_b?a|ssm_ba|ssm_alpha"),
    "Mamba": (_DECAY, "D|ssm_d", "x_proj|bcdt_proj|ssm_x"),
    "Mamba-2": (_DECAY, "D|ssm_d", "in_proj|ssm_in", "conv1d|ssm_conv1d"),
}

# These write a token at a time, but their prompt attends both ways.
PREFIX_MODELS = ("paligemma",)

ROPE, ALIBI = "RoPE", "ALiBi"
# The keys are what a config's position_embedding_type may hold. Learned positions have a box of their own.
POSITION_TYPES = {"rope": ROPE, "rotary": ROPE, "alibi": ALIBI}
# These architectures' files do not say it, or give a base for RoPE that not every block uses.
POSITIONS_BY_ARCHITECTURE = {"bloom": ALIBI, "gptj": ROPE, "codegen": ROPE, "smollm3": "", "llama4": ""}
# A config with such a key chooses the blocks that have RoPE, or may turn it off.
ROPE_SWITCHES = r".*(?:no_rope|nope_layer|use_nope|use_rope|use_mem_rope|layer_rope|rope_layer).*"
