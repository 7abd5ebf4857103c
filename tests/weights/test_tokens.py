import json

import numpy as np
import pytest

from helpers.builders import codes, document, noise, write_safetensors

TABLE = noise(40, 16)


def examined(folder, table, head, **config):
    write_safetensors(folder / "model.safetensors", {"model.embed_tokens.weight": table, "lm_head.weight": head})
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **config}))
    return document(folder, stats=True)


@pytest.mark.parametrize(
    ("head", "is_tied", "warns"),
    [
        (TABLE, True, False),
        (TABLE.astype(np.float16), True, False),
        (TABLE * np.float32(1.0001), True, True),
        (noise(40, 16, seed=1).astype(np.float16), True, True),
        (noise(40, 16, seed=1), False, False),
    ],
)
def test_a_tied_head_with_other_values_is_a_warning(tmp_path, head, is_tied, warns):
    found = examined(tmp_path, TABLE, head, tie_word_embeddings=is_tied)
    assert ("tied_head_differs" in codes(found["warnings"])) == warns


def test_untrained_rows_are_noted_but_not_the_padding_row(tmp_path):
    table = TABLE.copy()
    table[1] = 0
    assert "untrained_tokens" not in codes(examined(tmp_path, table, TABLE, pad_token_id=1)["notes"])
    table[7] = 0
    table[37:] *= 1e-20
    notes = examined(tmp_path, table, TABLE, pad_token_id=1)["notes"]
    (message,) = (note["message"] for note in notes if note["code"] == "untrained_tokens")
    assert "has 4 rows at or near zero, as untrained tokens do: 7 and 37 to 39." in message
