from collections import Counter

import gguf

from tensordoc.identity.architectures import ARCHITECTURES


def test_every_architecture_that_the_gguf_package_knows_has_a_row():
    assert set(gguf.MODEL_ARCH_NAMES.values()) - {row.gguf for row in ARCHITECTURES} == {"clip"}


def test_a_model_type_has_one_row_and_no_text_ending():
    model_types = Counter(model_type for row in ARCHITECTURES for model_type in row.configs.split())
    assert [name for name, count in model_types.items() if count > 1 or name.endswith("_text")] == []
