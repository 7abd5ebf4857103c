import pytest

import tensordoc

from helpers.builders import ones, table_rows, write_gguf, write_layout

T5 = {"model_type": "t5", "num_layers": 6, "d_model": 512, "num_heads": 8, "d_kv": 64, "vocab_size": 100}
T5 |= {"is_encoder_decoder": True, "layer_norm_epsilon": 1e-6, "feed_forward_proj": "relu"}
SEQ2SEQ = {"encoder_layers": 4, "decoder_layers": 2, "encoder_attention_heads": 8, "decoder_attention_heads": 4}
TEXT = {"num_hidden_layers": 2, "hidden_size": 32, "vocab_size": 100}
ROPE = {
    "full_attention": {"rope_theta": 1e6, "rope_type": "linear", "factor": 8.0},
    "sliding_attention": {"rope_theta": 1e4, "rope_type": "default"},
}


def report_of(tmp_path, config, **configs):
    return tensordoc.describe(tensordoc.read(write_layout(tmp_path / "m", {"w": (16,)}, config=config, **configs)))


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (T5, {"layers": "6 encoder, 6 decoder", "activation": "relu", "norm": "RMSNorm, epsilon 1e-06"}),
        (T5 | {"num_decoder_layers": 2}, {"layers": "6 encoder, 2 decoder", "head_size": "64"}),
        (T5 | {"num_decoder_layers": 2, "architectures": ["T5EncoderModel"]}, {"layers": "6"}),
        ({"num_decoder_layers": 3, "encoder_config": TEXT}, {"layers": "2 encoder, 3 decoder"}),
        (SEQ2SEQ | {"max_position_embeddings": 1024}, {"heads": "8 encoder, 4 decoder", "context": None}),
        (
            SEQ2SEQ | {"vocab_size": 100, "max_target_positions": 448, "num_mel_bins": 80},
            {"context": "448 tokens", "mel_bins": "80"},
        ),
        (
            TEXT | {"rope_parameters": ROPE},
            {"rope": "base 1000000, linear scaling x 8, base 10000 in sliding layers"},
        ),
        (TEXT | {"tie_word_embeddings": True, "architectures": ["XForCausalLM"]}, {"tied_embeddings": "yes"}),
        (TEXT | {"tie_word_embeddings": True, "architectures": ["XModel"]}, {"tied_embeddings": None}),
        (TEXT | {"layer_norm_eps": 1e-5}, {"norm": "epsilon 1e-05"}),
        (TEXT | {"image_size": [224, 448], "patch_size": 16}, {"image_size": "224 x 448", "patch_size": "16"}),
        (
            {"depths": [2, 6], "hidden_sizes": [64, 128]},
            {"layers": "8, in stages of 2 and 6", "width": "64 to 128, by stage"},
        ),
        (TEXT | {"layer_types": ["conv", "full_attention"]}, {"layer_kinds": "1 recurrent, 1 full attention"}),
    ],
)
def test_facts_from_a_config(tmp_path, config, expected):
    found = {fact.key: fact.value for fact in report_of(tmp_path, config).architecture_facts}
    assert {key: found.get(key) for key in expected} == expected


@pytest.mark.parametrize(("head", "tied"), [({}, "yes"), ({"output.weight": ones(8, 4)}, "no")])
def test_facts_from_gguf(tmp_path, head, tied):
    tensors = {"token_embd.weight": ones(8, 4), "blk.0.attn_q.weight": ones(4, 4)} | head
    metadata = {"llama.block_count": 1, "llama.attention.layer_norm_rms_epsilon": 1e-5}
    report = tensordoc.describe(tensordoc.read(write_gguf(tmp_path / "m.gguf", tensors, metadata)))
    found = {fact.key: fact.value for fact in report.architecture_facts}
    assert (found["tied_embeddings"], found["norm"]) == (tied, "RMSNorm, epsilon 1e-05")
    assert found["from_shapes"] == "The tensors' shapes gave the width and vocabulary."


def test_a_nested_encoder_has_a_table_of_its_own(tmp_path):
    encoder = {"model_type": "<b>vit", "num_hidden_layers": 12, "image_size": 384}
    report = report_of(tmp_path, {"encoder": encoder, "decoder": TEXT | {"model_type": "trocr"}})
    rows = table_rows(report.to_markdown())
    assert all(row in rows for row in (["Layers", "2"], ["Layers", "12"], ["Model type", "<b>vit"]))
    assert "<h3>Encoder</h3>" in report.to_html() and "<b>vit" not in report.to_html()


def test_special_tokens_with_no_known_text_have_no_column_for_it(tmp_path):
    config = TEXT | {"bos_token_id": 1, "eos_token_id": 2}
    report = report_of(tmp_path, config)
    assert ["End of text", "2"] in table_rows(report.to_markdown())
    assert "<td>unknown</td>" not in report.to_html()
    report = report_of(tmp_path, config, tokenizer_config={"added_tokens_decoder": {"2": {"content": "</s>"}}})
    rows = table_rows(report.to_markdown())
    assert ["Beginning of text", "1", ""] in rows and ["End of text", "2", "</s>"] in rows
