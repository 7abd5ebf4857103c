"""A model's hyperparameters under one set of names, whether they come from GGUF metadata or config.json."""

from collections.abc import Mapping
from typing import Any

from tensordoc.checkpoint import Checkpoint
from tensordoc.metadata.embedded_json import as_object
from tensordoc.model import Array

# GGUF's key, after the architecture, and what configs call the same thing.
_CONFIG_KEYS = {
    "block_count": "num_hidden_layers n_layer n_layers num_decoder_layers num_layers decoder_layers",
    "embedding_length": "hidden_size d_model n_embd dim",
    "feed_forward_length": "intermediate_size ffn_dim d_ff n_inner decoder_ffn_dim",
    "context_length": "max_position_embeddings n_positions max_target_positions seq_length",
    "vocab_size": "vocab_size",
    "attention.head_count": "num_attention_heads n_head n_heads num_heads decoder_attention_heads",
    "attention.head_count_kv": "num_key_value_heads num_kv_heads multi_query_group_num",
    "attention.key_length": "head_dim d_kv attention_head_dim",
    "attention.value_length": "v_head_dim head_dim d_kv attention_head_dim",
    "attention.sliding_window": "sliding_window attention_chunk_size",
    "attention.sliding_window_pattern": "sliding_window_pattern",
    "attention.shared_kv_layers": "num_kv_shared_layers",
    "attention.kv_lora_rank": "kv_lora_rank",
    "rope.dimension_count": "qk_rope_head_dim",
    "rope.freq_base": "rope_theta rope_parameters.rope_theta rotary_emb_base",
    "rope.scaling.type": "rope_scaling.rope_type rope_scaling.type rope_parameters.rope_type",
    "rope.scaling.factor": "rope_scaling.factor rope_parameters.factor",
    "expert_count": "num_local_experts num_experts n_routed_experts moe_num_experts",
    "expert_used_count": "num_experts_per_tok experts_per_token top_k_experts moe_top_k moe_k",
    "expert_shared_count": "n_shared_experts num_shared_experts",
    "expert_feed_forward_length": "moe_intermediate_size",
    "full_attention_interval": "full_attention_interval",
    "shortconv.l_cache": "conv_L_cache",
    "ssm.conv_kernel": "conv_kernel mamba_d_conv linear_conv_kernel_dim",
    "ssm.state_size": "state_size ssm_state_size mamba_d_state linear_key_head_dim",
    "ssm.group_count": "n_groups mamba_n_groups linear_num_key_heads",
    "ssm.inner_size": "mamba_d_ssm",
    # These have no GGUF key.
    "encoder_layers": "encoder_layers",
    "layer_types": "layer_types layers_block_type",
    "multi_query": "multi_query",
    "ssm.expansion": "expand mamba_expand",
    "ssm.value_heads": "linear_num_value_heads mamba_num_heads",
    "ssm.value_length": "linear_value_head_dim mamba_head_dim",
}
_LANGUAGE_SECTIONS = ("text_config", "llm_config", "language_config")
_LARGEST = 2**40  # No real setting comes near, and a damaged one must not overflow a float.


class Settings:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.from_config = checkpoint.traits.uses_configs
        self._values = checkpoint.values
        self._outer = checkpoint.config
        inner = next(filter(None, (as_object(self._outer.get(key)) for key in _LANGUAGE_SECTIONS)), None) or {}
        self.config: Mapping[str, Any] = {**self._outer, **inner}
        declared = (
            self.config.get("model_type") or self.config.get("_class_name") or self.config.get("architecture")
        )
        self.architecture = (
            declared if self.from_config and isinstance(declared, str) else checkpoint.text("general.architecture")
        )

    def get(self, key: str) -> Any:
        if self.from_config:
            for path in _CONFIG_KEYS.get(key, "").split():
                section, _, name = path.rpartition(".")
                holder = self.config.get(section) if section else self.config
                if isinstance(holder, Mapping) and holder.get(name) is not None:
                    return holder[name]
            return None
        for scope in ("", "vision.", "audio."):
            value = self._values.get(f"{self.architecture}.{scope}{key}")
            if value is not None:
                return list(value.preview) if isinstance(value, Array) else value
        return None

    def number(self, key: str) -> int | None:
        value = self.get(key)
        return value if _is_count(value) else None

    def numbers(self, key: str) -> list[int]:
        """One number, or one for each layer."""
        value = self.get(key)
        values = value if isinstance(value, list) else [value]
        return values if all(map(_is_count, values)) else []


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < _LARGEST
