"""Every setting that is read: its type, and what configs call it."""

from typing import NamedTuple

from tensordoc.knowledge.value_types import (
    COUNT,
    COUNTS,
    FLAG,
    LIMIT,
    LIMITS,
    PATTERN,
    REAL,
    WORD,
    WORDS,
    ValueType,
)


class Setting(NamedTuple):
    type: ValueType
    names: str = ""  # the first that a config has wins; a dot leads into a nested object
    loose_names: str = ""  # tried last, and passed over in silence, since some configs mean another thing by them


# Each setting is under the part of its GGUF key that follows the architecture.
SETTINGS = {
    "block_count": Setting(
        COUNT,
        "num_hidden_layers n_layer n_layers num_transformer_layers",
        "num_layers layers depth",
    ),
    "embedding_length": Setting(
        COUNTS,
        "hidden_size d_model n_embd n_embed model_dim",
        "hidden_sizes dim emb_dim embed_dim embed_dims hidden_dim width",
    ),
    "feed_forward_length": Setting(
        COUNTS, "intermediate_size ffn_dim d_ff n_inner ffn_hidden_size", "d_inner dff mlp_dim dim_feedforward"
    ),
    "context_length": Setting(
        LIMIT,
        "max_position_embeddings n_positions max_target_positions seq_length max_seq_len context_length",
        "n_ctx max_sequence_length max_context_length model_max_length",
    ),
    "vocab_size": Setting(COUNT, "vocab_size padded_vocab_size", "tgt_vocab_size input_vocab_size n_vocab"),
    "nextn_predict_layers": Setting(COUNT, "num_nextn_predict_layers num_mtp_layers mtp_num_hidden_layers"),
    "num_loops": Setting(COUNT, "num_loops"),
    "hidden_activation": Setting(
        WORD,
        "",
        "hidden_activation hidden_act activation_function dense_act_fn feed_forward_proj mlp_hidden_act "
        "ff_activation activation_fn act_fn activation afn",
    ),
    "attention.head_count": Setting(
        COUNTS,
        "num_attention_heads n_head n_heads num_heads num_query_heads",
        "attention_heads self_attention_heads heads",
    ),
    "attention.head_count_kv": Setting(
        COUNTS,
        "num_key_value_heads num_kv_heads n_kv_heads n_head_kv multi_query_group_num num_attention_groups "
        "attn_config.kv_n_heads",
    ),
    "attention.key_length": Setting(
        COUNTS, "head_dim d_kv", "attention_head_dim attention_head_size kv_channels d_head dim_head"
    ),
    "attention.value_length": Setting(COUNT, "v_head_dim"),
    "attention.key_length_swa": Setting(COUNT, "swa_head_dim"),
    "attention.value_length_swa": Setting(COUNT, "swa_v_head_dim"),
    "attention.key_length_mla": Setting(COUNT),
    "attention.value_length_mla": Setting(COUNT),
    "attention.kv_lora_rank": Setting(COUNT, "kv_lora_rank"),
    "attention.sliding_window": Setting(
        LIMITS, "sliding_window sliding_window_size attention_chunk_size", "attention_window_size local_attention"
    ),
    "attention.sliding_window_pattern": Setting(
        PATTERN, "sliding_window_pattern sliding_window_layout hybrid_layer_pattern"
    ),
    "attention.shared_kv_layers": Setting(COUNT, "num_kv_shared_layers"),
    "attention.indexer.key_length": Setting(COUNT, "index_head_dim indexer_head_dim"),
    "attention.recurrent_layers": Setting(PATTERN),
    "attention.indexer.types": Setting(PATTERN),
    "attention.layer_norm_rms_epsilon": Setting(REAL, "rms_norm_eps"),
    "attention.layer_norm_epsilon": Setting(REAL, "layer_norm_eps layer_norm_epsilon layernorm_epsilon"),
    "rope.dimension_count": Setting(COUNT, "qk_rope_head_dim"),
    "rope.freq_base": Setting(
        REAL,
        "rope_theta rope_parameters.rope_theta rope_parameters.full_attention.rope_theta global_rope_theta "
        "rotary_emb_base attn_config.rope_theta",
    ),
    "rope.freq_base_swa": Setting(
        REAL, "rope_local_base_freq rope_parameters.sliding_attention.rope_theta local_rope_theta swa_rope_theta"
    ),
    "rope.scaling.type": Setting(
        WORD,
        "rope_scaling.rope_type rope_scaling.type rope_parameters.rope_type "
        "rope_parameters.full_attention.rope_type",
    ),
    "rope.scaling.factor": Setting(
        REAL, "rope_scaling.factor rope_parameters.factor rope_parameters.full_attention.factor"
    ),
    "expert_count": Setting(
        COUNTS,
        "num_local_experts num_experts n_routed_experts num_routed_experts moe_num_experts moe_num_primary_experts "
        "ffn_config.moe_num_experts",
    ),
    "expert_used_count": Setting(
        COUNTS,
        "num_experts_per_tok num_experts_per_token experts_per_token top_k_experts moe_top_k moe_topk moe_k "
        "moe_router_topk moe_num_active_primary_experts n_activated_experts num_activated_experts "
        "num_selected_experts ffn_config.moe_top_k",
    ),
    "expert_shared_count": Setting(
        COUNTS, "n_shared_experts num_shared_experts moe_num_shared_experts num_shared_expert"
    ),
    "expert_feed_forward_length": Setting(
        COUNTS,
        "moe_intermediate_size expert_intermediate_size expert_ffn_hidden_size moe_ffn_hidden_size "
        "ffn_config.ffn_hidden_size",
    ),
    "full_attention_interval": Setting(COUNT, "full_attention_interval"),
    "shortconv.l_cache": Setting(COUNT, "conv_L_cache"),
    "ssm.conv_kernel": Setting(
        COUNT,
        "mamba_d_conv linear_conv_kernel_dim short_conv_kernel_size linear_attn_config.short_conv_kernel_size",
        "conv_kernel",
    ),
    "ssm.state_size": Setting(COUNT, "state_size ssm_state_size mamba_d_state linear_key_head_dim"),
    "ssm.group_count": Setting(COUNT, "n_groups mamba_n_groups mamba_ngroups linear_num_key_heads"),
    "ssm.inner_size": Setting(COUNT, "mamba_d_ssm"),
    "kda.head_dim": Setting(COUNT, "linear_head_dim linear_attn_config.head_dim"),
    "wkv.head_size": Setting(COUNT, "", "head_size"),
    "token_shift_count": Setting(COUNT),
    "image_size": Setting(COUNTS, "", "image_size img_size"),
    "patch_size": Setting(COUNTS, "", "patch_size"),
    "num_mel_bins": Setting(COUNT, "num_mel_bins", "n_mels mel_bins input_feat_per_channel"),
    "pooling_type": Setting(COUNT),
    "dense_2_feat_out": Setting(COUNT),
    "dense_3_feat_out": Setting(COUNT),
    # These have no GGUF key.
    "stage_depths": Setting(COUNTS, "", "depths"),
    "first_stage_width": Setting(COUNT, "", "embed_dim"),
    "single_stream_layers": Setting(COUNT, "num_single_layers"),
    "channels": Setting(COUNT, "", "num_channels in_channels in_chans"),
    "sampling_rate": Setting(COUNT, "", "sampling_rate sample_rate"),
    "cross_attention_width": Setting(
        COUNT, "", "cross_attention_dim joint_attention_dim cross_attention_hidden_size"
    ),
    "norm_epsilon": Setting(REAL, "", "norm_eps norm_epsilon"),
    "position_type": Setting(WORD, "", "position_embedding_type position_embeddings_type"),
    "tied_embeddings": Setting(FLAG, "tie_word_embeddings"),
    "is_encoder_decoder": Setting(FLAG, "is_encoder_decoder"),
    "multi_query": Setting(FLAG, "multi_query"),
    "new_decoder_architecture": Setting(FLAG, "new_decoder_architecture"),
    "use_parallel_residual": Setting(FLAG, "use_parallel_residual parallel_attn"),
    "use_sliding_window": Setting(FLAG, "use_sliding_window"),
    "first_sliding_layer": Setting(COUNT, "max_window_layers"),
    "attention.position_free_length": Setting(COUNT, "qk_nope_head_dim"),
    "attention.head_count_kv_swa": Setting(COUNT, "swa_num_key_value_heads"),
    "attention.head_count_kv_full": Setting(COUNT, "num_global_key_value_heads"),
    "attention.key_length_full": Setting(COUNT, "global_head_dim"),
    "attention.keys_are_values": Setting(FLAG, "attention_k_eq_v"),
    "indexer_types": Setting(WORDS, "indexer_types"),
    "layer_types": Setting(WORDS, "layer_types layers_block_type", "block_types attention_layers attn_layers"),
    "layer_letters": Setting(WORD, "hybrid_override_pattern"),
    "attention_period": Setting(COUNT, "attn_layer_period"),
    "attention_offset": Setting(COUNT, "attn_layer_offset"),
    "attention_layers": Setting(COUNTS, "attn_layer_indices full_attn_idxs"),
    "attention_layers_from_1": Setting(COUNTS, "linear_attn_config.full_attn_layers"),
    "ssm.expansion": Setting(REAL, "mamba_expand", "expand"),
    "ssm.value_heads": Setting(
        COUNT, "linear_num_value_heads mamba_num_heads linear_num_heads linear_attn_config.num_heads"
    ),
    "ssm.value_length": Setting(COUNT, "linear_value_head_dim mamba_head_dim hidden_size_per_head"),
}
