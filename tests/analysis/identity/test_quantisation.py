import pytest

from helpers.builders import document, noise, table_rows, write_gguf

Q8_0, Q4_K_M = 7, 15


def write(path, type_name, file_type):
    metadata = {} if file_type is None else {"general.file_type": file_type}
    return write_gguf(path, {"blk.0.ffn_up.weight": (noise(32, 64), type_name)}, metadata)


@pytest.mark.parametrize(
    ("name", "type_name", "file_type", "in_json", "label"),
    [
        ("m-Q4_K_XL", "Q5_0", Q4_K_M, "Q4_K_XL", "Q4_K_XL"),
        ("m-UD-Q8_K_XL", "Q8_0", Q8_0, "Q8_K_XL", "UD-Q8_K_XL"),
        ("m.i1-Q4_K_M", "Q5_0", Q4_K_M, "Q4_K_M", "i1-Q4_K_M"),
        ("m-Q4_K_M", "Q8_0", Q8_0, "Q8_0", "Q8_0"),
        ("m-from-F16", "Q4_0", None, "Q4_0", "Q4_0"),
        ("m-Q4_K_S", "Q5_0", None, "Q4_K_S", "Q4_K_S"),
        ("m-Q8_0", "F16", None, "F16", "F16"),
    ],
)
def test_a_file_has_one_label_in_its_report_and_its_card(tmp_path, run, name, type_name, file_type, in_json, label):
    path = write(tmp_path / f"{name}.gguf", type_name, file_type)
    report = document(path)
    assert report["quantisation"] == in_json
    assert f"GGUF in {label}," in report["summary"]
    assert any(label in row for row in table_rows(run("card", path).out))


def test_a_misleading_label_is_given_its_cause(tmp_path):
    (note,) = document(write(tmp_path / "m-Q4_K_XL.gguf", "Q5_0", Q4_K_M))["notes"]
    assert note["message"].startswith("The label is Q4_K_XL, but none of the weights are Q4_K: 100% of the weights")
    assert "rows of 64" in note["message"]


def test_a_name_that_the_metadata_contradicts_is_pointed_out(tmp_path):
    (note,) = document(write(tmp_path / "m-Q4_K_M.gguf", "Q8_0", Q8_0))["notes"]
    assert note["message"] == "The file's name says Q4_K_M, but its metadata says Q8_0."
