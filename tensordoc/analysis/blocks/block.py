"""The one description of a block. The summary, the tables, the diagram and the memory estimate all read it."""

from typing import Literal, NamedTuple

# How far back attention looks. It is "unknown" where nothing tells.
Reach = Literal["full", "sliding", "chunked", "unknown"]
AttentionDesign = Literal["latent", "joint", "deformable", "multi_head", "multi_query", "grouped_query"]


class RecurrentDesign(NamedTuple):
    phrase: str  # in a sentence
    title: str  # on a box


# Each kind of mixer that keeps a state in place of a cache, by its term.
RECURRENT_DESIGNS = {
    "linear_attention": RecurrentDesign("linear attention", "Linear attention"),
    "time_mixing": RecurrentDesign("time-mixing", "Time-mixing"),
    "state_space": RecurrentDesign("a state-space layer", "State-space layer"),
    "lstm": RecurrentDesign("an LSTM", "LSTM"),
    "mlstm": RecurrentDesign("an mLSTM", "mLSTM"),
    "gru": RecurrentDesign("a GRU", "GRU"),
    "convolution": RecurrentDesign("a short convolution", "Short convolution"),
    "recurrent": RecurrentDesign("a recurrent layer", "Recurrent layer"),
}


class Network(NamedTuple):
    """This describes a feed-forward network, or each of a block's experts."""

    width: int | None
    is_gated: bool


class Branch(NamedTuple):
    """A branch is one sublayer. Layers are given by their names within the block."""

    kind: str  # one of sublayers.KINDS
    modules: tuple[str, ...]
    before: tuple[str, ...]  # its own norm, where it stands beside a sublayer that has another
    after: tuple[str, ...]  # a norm that is still inside the residual branch


class Step(NamedTuple):
    """A step is what one residual path goes around: one sublayer, or several side by side."""

    before: tuple[str, ...]
    branches: tuple[Branch, ...]
    after_sum: tuple[str, ...]


class Wiring(NamedTuple):
    steps: tuple[Step, ...]
    unplaced_norms: tuple[str, ...]


class Block(NamedTuple):
    """A field that is None is unknown or absent. The figures of attention are 0 where they are unknown."""

    number: int
    width: int | None = None
    attention: Reach | None = None
    attention_design: AttentionDesign | None = None
    window: int | None = None  # of sliding or chunked attention
    heads: int = 0
    kv_heads: int = 0
    key_length: int = 0
    value_length: int = 0
    recurrent: str | None = None  # a key of RECURRENT_DESIGNS
    network: Network | None = None
    expert: Network | None = None
    experts: int | None = None
    experts_used: int | None = None
    wiring: Wiring | None = None

    @property
    def is_recurrent(self) -> bool:
        return self.recurrent is not None

    @property
    def kind(self) -> "Block":
        """All blocks that are built alike have the same kind."""
        return self._replace(number=0)
