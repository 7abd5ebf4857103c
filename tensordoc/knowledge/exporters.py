"""What exporters to ONNX do with a PyTorch model's tensors."""

# ONNX's gates, as places among PyTorch's.
GATES = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}
RECURRENT_WEIGHT = r"(.*)weight_ih(_l[0-9]+)?"
# A state dict does not record a batch norm's epsilon. Libraries use these, the commonest first.
EPSILONS = (1e-5, 1e-3, 1e-4, 1e-6, 2e-5, 1.001e-5)
EPSILON_KEYS = ("batch_norm_eps", "batch_norm_epsilon", "bn_eps")
# Only training runs these modules, so an export leaves them out.
ONLY_IN_TRAINING = (
    r"(?:.*\.)?(?:AuxLogits|aux[12]|aux_classifier|auxiliary_head|mask_token|masked_spec_embed)(?=\.|$)"
)
# An encoder computes its pooler's output beside its own, and these heads read it.
POOLER, AFTER_A_POOLER = r"(?:.*\.)?pooler(?=\.)", r"(?:^|\.)(?:classifier|seq_relationship)\."
# These operators must or may take an input that PyTorch's layer can lack. Each has the value that changes nothing.
NEUTRAL_INPUTS = {
    **{name: {3: 0} for name in GATES},
    **{f"{name}Normalization": {1: 1, 2: 0} for name in ("Batch", "Layer", "Instance", "Group", "RMS")},
}
