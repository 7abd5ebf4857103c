"""The converters of state-space models, and of their hybrids with attention."""

from tensordoc.knowledge.converters.converter import (
    EPSILON,
    HEAD_SIZE,
    HEADS,
    KV_HEADS,
    RMS_EPSILON,
    Converter,
    Treatment,
    Written,
)
from tensordoc.knowledge.steps import NEGATE_EXPONENTIAL

DECAY = Treatment(r"\.ssm_a$", (NEGATE_EXPONENTIAL,))
_WITHOUT_ATTENTION = dict.fromkeys(
    (HEADS, KV_HEADS, HEAD_SIZE, "attention.value_length", "rope.dimension_count", "feed_forward_length")
)
MAMBA = Converter(
    (DECAY,),
    settings={
        **_WITHOUT_ATTENTION,
        **dict.fromkeys(("context_length", EPSILON)),
        RMS_EPSILON: Written(f"{EPSILON} {RMS_EPSILON}"),
        "ssm.conv_kernel": Written("conv_kernel"),
        "ssm.inner_size": Written("intermediate_size"),
        "ssm.state_size": Written("state_size"),
        "ssm.time_step_rank": Written("time_step_rank"),
        "ssm.dt_b_c_rms": Written(lambda figures: figures["model_type"] == "falcon_mamba", default=False),
    },
)
