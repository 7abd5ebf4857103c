"""The areas of a network that a name can enter: attention, a feed-forward network, a norm and so on."""

# The terms that enter each area.
_OPENERS = {
    "attention": "attention self_attention",
    "cross_attention": "cross_attention",
    "parallel": "and_feed_forward",
    "feed_forward": "feed_forward channel_mixing",
    "expert": "experts",
    "shared_expert": "shared_expert",
    "router": "expert_router router",
    "recurrent": "state_space time_mixing linear_attention recurrent lstm mlstm gru rg_lru",
    "convolution": "convolution",
    "modulation": "modulation",
    "norm": "normalization batch_normalization group_normalization pre_normalization post_normalization "
    "layer_scale",
    "embedding": "embedding token_embedding position_embedding token_type_embedding patch_embedding time_embedding "
    "rotary_embedding guidance_embedding query_embedding patch_projection text_input_projection "
    "image_input_projection class_token distillation_token register_tokens mask_token image_newline codebook",
    "projector": "projector merger connector aligner resampler perceiver",
}
AREAS = {term: area for area, terms in _OPENERS.items() for term in terms.split()}
# Areas whose names are read as those of another.
_READ_AS = {"cross_attention": "attention", "expert": "feed_forward", "shared_expert": "feed_forward"}


def scope_of(area: str) -> str:
    return _READ_AS.get(area, area)


def scope_after(term: str, scope: str) -> str:
    """Returns what `under:` means in the vocabulary once this term has been read."""
    area = AREAS.get(term)
    if area is None or (area == "convolution" and scope):
        return scope
    return scope_of(area)
