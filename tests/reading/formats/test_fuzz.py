"""Each test runs briefly under `make test`, and at length under `make fuzz`."""

import random

import pytest

from helpers.builders import write_layout
from helpers.fuzz import is_readable, seeds
from helpers.marks import briefly_and_at_length

SEEDS = [pytest.param(seed, id=f"{name}-{n}") for name, found in seeds().items() for n, seed in enumerate(found)]
ODD_VALUES = [None, True, -1, 0, 3, 10**400, 1.5, float("nan"), "", "x", [], [1, "a"], [[]], {}, {"a": {"b": None}}]
CONFIG_KEYS = """model_type architectures text_config num_hidden_layers hidden_size num_attention_heads head_dim
    num_key_value_heads layer_types sliding_window rope_theta rope_scaling num_experts num_experts_per_tok
    eos_token_id max_position_embeddings quantization_config quantization state_size expand encoder_layers
    kv_lora_rank lora_alpha alpha_pattern lora_parameters r peft_type base_model_name_or_path"""


@briefly_and_at_length("step", [13], [1])
@pytest.mark.parametrize("seed", SEEDS)
def test_truncation(tmp_path, seed, step):
    lengths = [*range(0, len(seed), step), len(seed)]
    outcomes = [is_readable(tmp_path / "model", seed[:length]) for length in lengths]
    assert outcomes == sorted(outcomes), "once the header is whole, every longer file is readable"
    assert (outcomes[0], outcomes[-1]) == (False, True)


@briefly_and_at_length("rounds", [40], [400])
@pytest.mark.parametrize("seed", SEEDS)
def test_mutations(tmp_path, seed, rounds):
    chance = random.Random(len(seed))
    outcomes = set()
    for _ in range(rounds):
        content = bytearray(seed)
        for _ in range(chance.choice((1, 1, 2, 4))):
            content[chance.randrange(len(content))] = chance.choice(
                (0, 1, 0x1B, 0x39, 0x7F, 0xFF, chance.randrange(256))
            )
        outcomes.add(is_readable(tmp_path / "model", bytes(content)))
    assert outcomes == {True, False}


@briefly_and_at_length("rounds", [15], [150])
@pytest.mark.parametrize("layer", ["experts.0.up_proj.weight", "q_proj.lora_A.weight"])
def test_configs_that_hold_anything(tmp_path, layer, rounds):
    chance = random.Random(0)
    sound = {"model_type": "gemma3", "num_hidden_layers": 2, "hidden_size": 8, "num_attention_heads": 2}
    for _ in range(rounds):
        config = sound | {key: chance.choice(ODD_VALUES) for key in chance.sample(CONFIG_KEYS.split(), 5)}
        path = write_layout(
            tmp_path / "model", {f"model.layers.0.{layer}": (2, 8)}, config=config, adapter_config=config
        )
        assert is_readable(path, path.read_bytes())
