import json

import pytest

import tensordoc

from helpers.builders import codes, document, write_layout

OLD_POOLING = {"word_embedding_dimension": 16, "pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}


def write_folder(folder, pooling=OLD_POOLING, dense="2_Dense"):
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": dense}
    write_layout(
        folder / "model.safetensors",
        {"embeddings.word_embeddings.weight": (90, 16), "encoder.layer.0.attention.self.query.weight": (16, 16)},
        config={"architectures": ["BertModel"], "model_type": "bert", "max_position_embeddings": 512},
        sentence_bert_config={"max_seq_length": 256},
        modules=[{"path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in paths.items()],
    )
    write_layout(folder / "2_Dense/model.safetensors", {"linear.weight": (8, 16)}, config={"out_features": 8})
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    return folder


@pytest.mark.parametrize("pooling", [OLD_POOLING, {"embedding_dimension": 16, "pooling_mode": "mean"}])
def test_the_folder_is_one_model(tmp_path, pooling):
    report = document(write_folder(tmp_path, pooling))
    assert report["summary"].startswith("This model embeds text as a vector of 8 numbers, with mean pooling.")
    assert "shards" not in report["summary"]
    assert (report["task"], report["hyperparameters"]["context"]) == ("sentence-similarity", 256)
    assert report["tensors"]["2_Dense.linear.weight"]["file"] == "2_Dense/model.safetensors"


def test_it_is_one_row_of_a_list(tmp_path):
    (row,) = tensordoc.list_models(write_folder(tmp_path))
    assert (row.parameters, len(row.blobs)) == (90 * 16 + 16 * 16 + 8 * 16, 2)


def test_an_absent_module_is_noted_and_the_vectors_size_is_not_guessed(tmp_path):
    report = document(write_folder(tmp_path, dense="3_Dense") / "model.safetensors")
    assert "module_not_read" in codes(report["notes"])
    assert report["hyperparameters"]["vector_size"] is None


def test_a_module_outside_the_folder_is_not_opened(tmp_path):
    write_folder(tmp_path / "other")
    folder = write_folder(tmp_path / "own", dense="../other/2_Dense")
    assert len(tensordoc.read(folder / "model.safetensors").files) == 1
