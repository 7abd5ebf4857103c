"""What a layer is for, and one sentence on each kind of layer. Both are told from its plain name."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

ROUTED_EXPERTS = "Experts"
# The first row with a phrase in the layer's name wins.
_ROLES = (
    ("Modulation", ("Modulation",)),
    ("Normalisation", ("Normalization", "Layer Scale")),
    ("Feed-forward", ("Shared Expert", "Router")),
    (ROUTED_EXPERTS, ("Expert",)),
    ("Attention and feed-forward", ("and Feed-Forward",)),
    ("Feed-forward", ("Feed-Forward", "Channel-Mixing")),
    ("Recurrent", ("State-Space", "Time-Mixing", "Recurrent", "LSTM", "GRU")),
    ("Embeddings", ("Embedding", "Patch Projection", "Class Token", "Text Input Projection", "Image Input Proj")),
    ("Convolution", ("Convolution",)),
    ("Attention", ("Attention", "Query", "Key", "Value")),
)
_OUTPUT_PHRASES = ("Output", "Classifier", "Head", "Score", "Logit")


def role_of(layer: str, in_block: bool, dimensions: int) -> str:
    for role, phrases in _ROLES:
        if any(phrase in layer for phrase in phrases):
            return role
    if not in_block and any(phrase in layer for phrase in _OUTPUT_PHRASES):
        return "Output"
    return "Convolution" if dimensions >= 4 else "Other"


class Term(NamedTuple):
    name: str
    meaning: str


# A phrase of a layer's name, and its entry. The more specific come first: a hover shows the first that fits.
_GLOSSARY = {
    "Router": Term("Expert router", "Scores the experts for each token and picks the few that will run."),
    "Shared Expert": Term(
        "Shared expert", "A feed-forward network that runs for every token, beside the routed ones."
    ),
    "Expert": Term("Expert", "One of many feed-forward networks in a block, of which each token uses only a few."),
    "Modulation": Term("Modulation", "Turns the noise level and other conditions into scales, shifts and gates."),
    "Batch Normalization": Term("Batch normalization", "Rescales each channel by statistics gathered in training."),
    "Normalization": Term("Normalization", "Rescales activations to a steady size, then applies a learned gain."),
    "Layer Scale": Term("Layer scale", "A learned gain on a layer's output before it joins the residual stream."),
    "Token Embedding": Term("Token embedding", "A table with one learned vector for each token of the vocabulary."),
    "Position Embedding": Term(
        "Position embedding", "Tells the model where in the sequence or image each item is."
    ),
    "Rotary Embedding": Term("Rotary embedding", "Encodes position by rotating queries and keys (RoPE)."),
    "Relative Position": Term("Relative position", "Shifts attention scores by the distance between two items."),
    "Time Embedding": Term("Time embedding", "Tells a denoiser how much noise its input holds."),
    "Guidance Embedding": Term(
        "Guidance embedding", "Tells a distilled denoiser how closely to follow the prompt."
    ),
    "Patch": Term("Patch embedding", "Cuts an image, video or latent into patches and makes each one a vector."),
    "Compression": Term("Compression and expansion", "A projection made in two steps, through a narrow latent."),
    "Sinks": Term("Attention sinks", "A learned score for each head that lets it attend to nothing."),
    "Cross-Attention": Term("Cross-attention", "Lets one sequence read another, as an image reads its prompt."),
    "Query-Key-Value": Term("Query-key-value", "Attention's three input projections, stored as one matrix."),
    "Query": Term("Query", "What each position looks for in the others, in attention."),
    "Key": Term("Key", "What each position offers to be matched against queries, in attention."),
    "Value": Term("Value", "What each position passes on when it is attended to."),
    "Attention": Term("Attention", "Lets each position gather information from the others."),
    '"Gate"': Term('Feed-forward "Gate"', 'Decides how much of each "Up" feature passes through.'),
    "Feed-Forward": Term(
        "Feed-forward network", 'Widens each position\'s vector ("Up"), then narrows it ("Down").'
    ),
    "State-Space": Term(
        "State-space layer", "Carries a state of fixed size along the sequence, in place of a cache."
    ),
    "Time-Mixing": Term("Time-mixing", "RWKV's recurrent counterpart of attention."),
    "Channel-Mixing": Term("Channel-mixing", "RWKV's counterpart of the feed-forward network."),
    "Recurrent": Term("Recurrent layer", "Reads a sequence step by step, keeping a hidden state."),
    "Shortcut": Term("Shortcut", "Carries a block's input around it, changing only the number of channels."),
    "Downsampler": Term("Downsampler", "Lowers the resolution between stages."),
    "Upsampler": Term("Upsampler", "Raises the resolution between stages."),
    "Convolution": Term("Convolution", "Slides small learned filters over an image or a signal."),
    "Residual": Term("Residual block", "Layers whose result is added to their own input."),
    "Classifier": Term("Classifier", "Turns the final features into a score for each class."),
    "Projection": Term("Projection", "A matrix that maps vectors from one width or space to another."),
    "Linear": Term("Linear layer", "Multiplies its input by a matrix, and may add a bias."),
    "Embedding": Term("Embedding", "Turns an input or a condition into the vectors that the model works on."),
    "Output": Term("Output", "The last projection of a layer, or of the model, where it gives the prediction."),
}


@cache
def terms_in(layer: str) -> tuple[Term, ...]:
    terms = []
    for phrase, term in _GLOSSARY.items():
        if phrase in layer:
            terms.append(term)
            layer = layer.replace(phrase, "")
    return tuple(terms)


def glossary(layers: Iterable[str]) -> list[Term]:
    unnumbered = set(re.sub(r" [0-9]+", "", "\n".join(layers)).split("\n"))
    return sorted({term for layer in unnumbered for term in terms_in(layer)})
