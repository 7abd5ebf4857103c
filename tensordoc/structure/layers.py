"""Layer ids, such as attention.query, and the role of each. They are told from terms, never from English."""

from tensordoc.structure.vocabulary import Terms

ROUTED_EXPERTS = "Experts"
_OTHER = "Other"
# The first half of a layer id, and its role.
_ROLES = {
    "embedding": "Embeddings",
    "norm": "Normalisation",
    "modulation": "Modulation",
    "attention": "Attention",
    "cross_attention": "Attention",
    "parallel": "Attention and feed-forward",
    "feed_forward": "Feed-forward",
    "router": "Feed-forward",
    "shared_expert": "Feed-forward",
    "expert": ROUTED_EXPERTS,
    "recurrent": "Recurrent",
    "convolution": "Convolution",
    "output": "Output",
}
# The first row with one of its terms in the name wins.
_SIGNS = (
    ("modulation", "modulation"),
    (
        "norm",
        "normalization batch_normalization group_normalization pre_normalization post_normalization layer_scale",
    ),
    ("router", "router expert_router"),
    ("shared_expert", "shared_expert"),
    ("expert", "expert experts mixture_of_experts"),
    ("parallel", "and_feed_forward"),
    ("feed_forward", "feed_forward pre_feed_forward post_feed_forward channel_mixing"),
    ("recurrent", "state_space time_mixing recurrent lstm gru"),
    (
        "embedding",
        "embedding token_embedding position_embedding token_type_embedding patch_embedding time_embedding "
        "rotary_embedding guidance_embedding patch_projection class_token text_input_projection "
        "image_input_projection embedding_to_logits",
    ),
    ("convolution", "convolution convolutions convolutional"),
    ("cross_attention", "cross_attention"),
    (
        "attention",
        "attention self_attention linear_attention attention_stage pre_attention post_attention query key value "
        "query_key_value key_value query_key queries keys values",
    ),
)
_OUTPUT_SIGNS = {"output", "classifier", "head", "heads", "score", "logit", "logits", "outputs"}
_ATTENTION = {name: name for name in ("query", "key", "value", "query_key_value", "key_value", "output")}
_FEED_FORWARD = {"gate_projection": "gate", "up_projection": "up", "down_projection": "down"}
# The second half of an id, by the first half and a term.
_DETAILS = {
    "attention": _ATTENTION,
    "cross_attention": _ATTENTION,
    "feed_forward": _FEED_FORWARD,
    "shared_expert": _FEED_FORWARD,
    "expert": _FEED_FORWARD,
    "embedding": {"token_embedding": "token", "position_embedding": "position", "time_embedding": "time"},
}


def layer_of(terms: Terms, in_block: bool, dimensions: int) -> str | None:
    """None where nothing tells."""
    for section, signs in _SIGNS:
        if any(sign in terms for sign in signs.split()):
            details = [_DETAILS[section][term] for term in terms if term in _DETAILS.get(section, ())]
            return f"{section}.{'_'.join(details)}" if details else section
    if not in_block and not _OUTPUT_SIGNS.isdisjoint(terms):
        return "output"
    return "convolution" if dimensions >= 4 else None


def section_of(layer: str | None) -> str:
    """The first half of a layer id."""
    return (layer or "").partition(".")[0]


def role_of(layer: str | None) -> str:
    return _ROLES.get(section_of(layer), _OTHER)
