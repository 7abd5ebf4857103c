"""One sentence on each kind of layer."""

from collections.abc import Iterable
from typing import NamedTuple

from tensordoc.analysis.structure.vocabulary import Terms


class Definition(NamedTuple):
    name: str
    meaning: str


# Each row gives the entry for some terms of a name. Specific rows come first: a hover shows the first that fits.
_GLOSSARY = {
    "router expert_router": Definition(
        "Expert router", "Scores the experts for each token and picks the few that will run."
    ),
    "shared_expert": Definition(
        "Shared expert", "A feed-forward network that runs for every token, beside the routed ones."
    ),
    "expert experts expert_router mixture_of_experts": Definition(
        "Expert", "One of many feed-forward networks in a block, of which each token uses only a few."
    ),
    "modulation": Definition(
        "Modulation", "Turns the noise level and other conditions into scales, shifts and gates."
    ),
    "batch_normalization": Definition(
        "Batch normalization", "Rescales each channel by statistics gathered in training."
    ),
    "normalization group_normalization pre_normalization post_normalization": Definition(
        "Normalization", "Rescales activations to a steady size, then applies a learned gain."
    ),
    "layer_scale": Definition(
        "Layer scale", "A learned gain on a layer's output before it joins the residual stream."
    ),
    "token_embedding": Definition(
        "Token embedding", "A table with one learned vector for each token of the vocabulary."
    ),
    "position_embedding": Definition(
        "Position embedding", "Tells the model where in the sequence or image each item is."
    ),
    "rotary_embedding": Definition("Rotary embedding", "Encodes position by rotating queries and keys (RoPE)."),
    "relative_position": Definition(
        "Relative position", "Shifts attention scores by the distance between two items."
    ),
    "time_embedding": Definition("Time embedding", "Tells a denoiser how much noise its input holds."),
    "guidance_embedding": Definition(
        "Guidance embedding", "Tells a distilled denoiser how closely to follow the prompt."
    ),
    "patch patch_embedding patch_projection": Definition(
        "Patch embedding", "Cuts an image, video or latent into patches and makes each one a vector."
    ),
    "compression": Definition(
        "Compression and expansion", "A projection made in two steps, through a narrow latent."
    ),
    "sinks": Definition("Attention sinks", "A learned score for each head that lets it attend to nothing."),
    "cross_attention": Definition(
        "Cross-attention", "Lets one sequence read another, as an image reads its prompt."
    ),
    "query_key_value": Definition("Query-key-value", "Attention's three input projections, stored as one matrix."),
    "query query_key": Definition("Query", "What each position looks for in the others, in attention."),
    "key key_value query_key": Definition(
        "Key", "What each position offers to be matched against queries, in attention."
    ),
    "value key_value": Definition("Value", "What each position passes on when it is attended to."),
    "attention self_attention linear_attention attention_stage pre_attention post_attention": Definition(
        "Attention", "Lets each position gather information from the others."
    ),
    "gate_projection": Definition('Feed-forward "Gate"', 'Decides how much of each "Up" feature passes through.'),
    "feed_forward and_feed_forward pre_feed_forward post_feed_forward": Definition(
        "Feed-forward network", 'Widens each position\'s vector ("Up"), then narrows it ("Down").'
    ),
    "state_space": Definition(
        "State-space layer", "Carries a state of fixed size along the sequence, in place of a cache."
    ),
    "time_mixing": Definition("Time-mixing", "RWKV's recurrent counterpart of attention."),
    "channel_mixing": Definition("Channel-mixing", "RWKV's counterpart of the feed-forward network."),
    "recurrent": Definition("Recurrent layer", "Reads a sequence step by step, keeping a hidden state."),
    "shortcut": Definition("Shortcut", "Carries a block's input around it, changing only the number of channels."),
    "downsampler": Definition("Downsampler", "Lowers the resolution between stages."),
    "upsampler": Definition("Upsampler", "Raises the resolution between stages."),
    "convolution convolutional": Definition(
        "Convolution", "Slides small learned filters over an image or a signal."
    ),
    "residual residual_block": Definition("Residual block", "Layers whose result is added to their own input."),
    "classifier": Definition("Classifier", "Turns the final features into a score for each class."),
    "projection patch_projection text_input_projection image_input_projection post_projection": Definition(
        "Projection", "A matrix that maps vectors from one width or space to another."
    ),
    "linear linear_attention": Definition("Linear layer", "Multiplies its input by a matrix, and may add a bias."),
    "embedding patch_embedding token_type_embedding embedding_to_logits": Definition(
        "Embedding", "Turns an input or a condition into the vectors that the model works on."
    ),
    "output outputs": Definition(
        "Output", "The last projection of a layer, or of the model, where it gives the prediction."
    ),
}
_SIGNS = [(set(signs.split()), entry) for signs, entry in _GLOSSARY.items()]


def entries_for(terms: Iterable[str]) -> list[Definition]:
    present = set(terms)
    return [entry for signs, entry in _SIGNS if not present.isdisjoint(signs)]


def glossary(layers: Iterable[Terms]) -> list[Definition]:
    return sorted(entries_for(term for terms in layers for term in terms))
