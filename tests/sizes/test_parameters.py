from helpers.builders import codes, document, mixture_of_experts, noise, ones, write_gguf, write_layout


def test_active_parameters(tmp_path):
    path = write_layout(tmp_path / "m", mixture_of_experts(2, 8))
    assert document(path)["totals"]["active_parameters"] is None
    (tmp_path / "config.json").write_text('{"n_routed_experts": 8, "num_experts_per_tok": 2}')
    totals = document(path)["totals"]
    assert (totals["parameters"] - totals["active_parameters"], totals["expert_bytes"]) == (
        2 * 6 * 3 * 128,
        2 * 8 * 3 * 256,
    )


def test_a_label_that_the_contents_belie_is_a_note(tmp_path, run):
    path = write_gguf(tmp_path / "m.gguf", {"w": (noise(4, 32), "Q5_0"), "n": ones(4)}, {"general.file_type": 15})
    result = run(path, "--strict", "--json")
    assert (result.status, result.json["quantisation"], codes(result.json["notes"])) == (
        0,
        "Q4_K_M",
        ["label_mismatch"],
    )
