"""A publisher's gate: every quant against its source, and the errors on the card."""

import csv

import pytest

from helpers.builders import ones, table_rows, write_gguf
from helpers.conversions import (
    LLAMA,
    LLAMA_CONFIG,
    LLAMA_METADATA,
    LLAMA_NAMES,
    converted_llama,
    renamed,
    save_conversion,
    save_model,
)

QUANTS = {"otter-Q8_0.gguf": "Q8_0", "=otter-Q4_0.gguf": "Q4_0"}


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(tmp_path / "otter-7b", LLAMA, LLAMA_CONFIG)
    for name, kind in QUANTS.items():
        save_conversion(tmp_path / name, "llama", converted_llama(LLAMA), LLAMA_METADATA, kind)


def test_the_errors_reach_the_card_and_no_name_becomes_a_formula(run, tmp_path):
    for _ in range(2):
        assert run("diff", "otter-7b", *QUANTS, "--verify", "-o", "errors.csv").status == 0
    _, *rows = csv.reader((tmp_path / "errors.csv").read_text().splitlines())
    assert [name for name, _ in rows] == ["otter-Q8_0.gguf", "./=otter-Q4_0.gguf"]
    assert [float(error) for _, error in rows] == pytest.approx([0.0054, 0.086], rel=0.1)
    card = run("card", *QUANTS, "--columns", "errors.csv")
    assert {error for _, error in rows} <= {cell for row in table_rows(card.out) for cell in row}


def test_a_failed_gate_says_why_and_each_model_has_its_verdict(run, tmp_path):
    save_conversion(tmp_path / "bad.gguf", "llama", renamed(LLAMA, LLAMA_NAMES), LLAMA_METADATA)
    result = run("diff", "otter-7b", *QUANTS, "bad.gguf", "--verify", "--csv")
    assert (result.status, "bad.gguf: Not a faithful conversion: the rows" in result.err) == (1, True)
    page = run("diff", "otter-7b", *QUANTS, "bad.gguf", "--verify").out
    assert page.startswith("# 3 models against otter-7b\n\nbad.gguf is not the base model.")
    assert (page.count("A faithful conversion"), page.count("Not a faithful")) == (2, 1)


def test_the_base_is_not_ranked_against_itself(run):
    assert (
        len(run("diff", "otter-Q8_0.gguf", "./otter-Q8_0.gguf", "=otter-Q4_0.gguf", "--json").out.splitlines()) == 1
    )


def test_a_table_of_other_columns_is_kept(run, tmp_path):
    (tmp_path / "errors.csv").write_text("File,Perplexity\n")
    result = run("diff", "otter-7b", *QUANTS, "-o", "errors.csv")
    assert (result.status, (tmp_path / "errors.csv").read_text()) == (2, "File,Perplexity\n")


def test_a_fraction_of_the_weights_gives_the_card_no_error(run):
    result = run("diff", "otter-7b", "otter-Q8_0.gguf", "--match", "norm", "--csv")
    assert result.out.splitlines()[1] == "otter-Q8_0.gguf,unknown"


def test_an_importance_matrix_among_the_quants_is_passed_over_with_a_word(run, tmp_path):
    write_gguf(tmp_path / "imatrix.gguf", {"output.weight.in_sum2": ones(4)}, {"general.type": "imatrix"})
    result = run("diff", "otter-7b", *QUANTS, "imatrix.gguf", "--verify", "--csv")
    assert (result.status, "imatrix.gguf: not compared, since it is an importance matrix" in result.err) == (
        0,
        True,
    )
    assert run("diff", "otter-7b", "imatrix.gguf", "--verify").status == 1
