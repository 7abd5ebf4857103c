from collections import Counter

import gguf

from tensordoc.knowledge.architectures import ARCHITECTURES


def test_every_architecture_that_the_gguf_package_knows_has_a_row():
    assert set(gguf.MODEL_ARCH_NAMES.values()) - {row.gguf for row in ARCHITECTURES} == {"clip"}


def test_a_model_type_has_one_row():
    model_types = Counter(model_type for row in ARCHITECTURES for model_type in row.configs.split())
    assert [name for name, count in model_types.items() if count > 1] == []


def test_rows_with_one_gguf_name_have_the_same_quirks():
    quirks = {
        (row.gguf, row.kin, row.is_irregular, row.blocks_differ, row.not_in_first_block, row.shares_keys_and_values)
        for row in ARCHITECTURES
    }
    names = {row.gguf for row in ARCHITECTURES}
    assert len(quirks) == len(names)
    assert {row.kin for row in ARCHITECTURES if row.kin} <= names
