"""Tensors that are stored with a model but are no parameters: statistics, masks, fixed tables and copies."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tensordoc.model import Tensor


class Buffer(NamedTuple):
    names: str  # any of these, as the last part of a tensor's name
    description: str  # what the note calls it
    within: str = ""  # a pattern that the rest of the name must hold
    terms: str = ""  # in place of the name's own, where those mislead
    only_in: str = ""  # architectures
    except_in: str = ""  # architectures whose library makes it a parameter
    beside: str = ""  # the last part of the name of a tensor that its module must have too
    least_dimensions: int = 0
    most_elements: int | None = None


STATISTICS, COPY, FROZEN = "running statistics", "copies of tied tensors", "frozen batch normalization"
ADAPTER_SETTINGS = "the adapter's alphas"
ONLY_FOR_TRAINING = {"optimizer": "the optimiser and training state", "ema": "the EMA copy"}  # by category
_MASK, _POSITIONS, _BALANCING = "causal masks", "fixed position tables", "the routers' balancing biases"
_CODEBOOK, _SCHEDULE, _CONSTANTS = "codebook state", "the noise schedule", "constants"
_SPECTRAL = "the vectors of spectral normalization"
# The code that runs a model makes these again or does without them, so a copy of the model may leave them out.
DISPENSABLE = (_MASK, "attention masks", _POSITIONS, _SCHEDULE, ADAPTER_SETTINGS)
_BUFFERS = (
    Buffer("running_mean running_var running_std num_batches_tracked moving_mean moving_variance", STATISTICS),
    Buffer("latents_mean latents_std _latents_mean _latents_std latent_mean latent_std", STATISTICS),
    Buffer("encoder_mean encoder_std data_mean data_std norm_mean norm_std global_mean global_invstd", STATISTICS),
    Buffer(
        "image_mean image_std pixel_mean pixel_std mean-of-means std-of-means latent_stats_num_updates", STATISTICS
    ),
    Buffer(
        "mean std scale",
        STATISTICS,
        within=r"(?:^|vocoder\.)$",
        only_in="hifigan fastspeech2_conformer_with_hifigan",
    ),
    Buffer("input_min input_max output_min output_max x_min x_max", STATISTICS),
    Buffer("decay num_updates", STATISTICS, within=r"ema\.$"),
    Buffer("bias", _MASK, within=r"att(?:n|ention)\.$", terms="causal_mask", least_dimensions=4),
    Buffer("tril", _MASK, terms="causal_mask"),
    Buffer("masked_bias", _MASK, terms="causal_mask fill value"),
    Buffer("causal_mask mask", _MASK, within=r"att(?:n|ention)\.$", terms="causal_mask"),
    Buffer("weight_mask", "pruning masks", beside="weight_orig"),
    Buffer("weight_u weight_v", _SPECTRAL, beside="weight_orig"),
    Buffer("_u _v", _SPECTRAL, within=r"parametrizations\."),
    Buffer("attn_mask attention_mask", "attention masks"),
    Buffer("position_ids token_type_ids inv_freq relative_position_index relative_coords_table", _POSITIONS),
    Buffer(
        "attention_bias_idxs summary_idxs freqs_cis freqs_cos freqs_sin cos_cached sin_cached pos_idx_to_embed",
        _POSITIONS,
    ),
    Buffer("positional_encoding_gaussian_matrix _float_tensor pe", _POSITIONS),
    Buffer("freqs periods", _POSITIONS, within=r"rope|rotary|time"),
    Buffer("weight", _POSITIONS, within=r"^rope_(?:freqs|factors_long|factors_short)\.$"),
    Buffer("positional_embedding", _POSITIONS, within=r"shared_(?:image_)?embedding\.$", except_in="sam sam_hq"),
    Buffer("pos_embed", _POSITIONS, within=r"(?:^|\.)pos_embed\.$", except_in="AuraFlowTransformer2DModel"),
    Buffer("e_score_correction_bias", _BALANCING, within=r"(?<!statics\.)$", except_in="laguna"),
    Buffer("expert_bias", _BALANCING, except_in="afmoe"),
    Buffer("router_bias balancing_biases tid2eid", _BALANCING),
    Buffer("bias", _BALANCING, within=r"exp_probs_b\.$"),
    Buffer("cluster_size cluster_usage embed_avg embed_sum inited initialized initted", _CODEBOOK),
    Buffer("embed", _CODEBOOK, within=r"codebook\.$"),
    Buffer("betas alphas_cumprod alphas_cumprod_prev sqrt_alphas_cumprod sqrt_one_minus_alphas_cumprod", _SCHEDULE),
    Buffer("log_one_minus_alphas_cumprod sqrt_recip_alphas_cumprod sqrt_recipm1_alphas_cumprod", _SCHEDULE),
    Buffer(
        "posterior_variance posterior_log_variance_clipped posterior_mean_coef1 posterior_mean_coef2", _SCHEDULE
    ),
    Buffer("sigmas log_sigmas v_pred ztsnr sigma_min sigma_max", _SCHEDULE),
    Buffer(
        "final_logits_bias layer_scalar n_points_scale num_points_scale empty_weight silence_latent", _CONSTANTS
    ),
    Buffer("slope_rate query_decay key_decay diagonal_decay zero_k_bias", _CONSTANTS),
    Buffer("weight_integer bias_integer weight_scaling_factor act_scaling_factor fc_scaling_factor", _CONSTANTS),
    Buffer("version", _CONSTANTS, within=r"(?:en|de)coder\.$", most_elements=1),  # fairseq's, as in BART
    Buffer("beta eps", _CONSTANTS, within=r"act_fn\.$", most_elements=1),
    Buffer("mel_basis mel_filters hann_window forward_basis inverse_basis forward_basis_buffer", "fixed filters"),
    Buffer("filter kernel", "fixed filters", within=r"(?:upsample|lowpass|blur\w*|\.down|\.up)\.$"),
)
_BY_NAME: dict[str, list[Buffer]] = {}
for _row in _BUFFERS:
    for _name in _row.names.split():
        _BY_NAME.setdefault(_name, []).append(_row)


def as_buffer(tensor: Tensor, siblings: Collection[Tensor], architecture_name: str) -> Buffer | None:
    holder, _, last = tensor.name.rpartition(".")
    for row in _BY_NAME.get(last, ()):
        if len(tensor.shape) < row.least_dimensions or (row.most_elements and tensor.elements > row.most_elements):
            continue
        if architecture_name in row.except_in.split() or (
            row.only_in and architecture_name not in row.only_in.split()
        ):
            continue
        if row.beside and not any(sibling.name.endswith(row.beside) for sibling in siblings):
            continue
        if re.search(row.within, f"{holder}." if holder else ""):
            return row
    return None


def is_in_backbone(name: str) -> bool:
    return "backbone" in name or "conv_encoder" in name


def has_frozen_backbone(names: Sequence[str]) -> bool:
    """Object detectors freeze their backbone's batch normalization, which then counts no batches."""
    text = "\n".join(names)
    if "bbox" not in text:
        return False
    in_backbone = [name.rpartition(".")[2] for name in names if is_in_backbone(name)]
    return in_backbone.count("running_mean") > in_backbone.count("num_batches_tracked")
