import json

import pytest

from helpers import layouts
from helpers.builders import table_rows, write_layout


def write_run(folder, steps=(1000, 500), blocks=2):
    for step in steps:
        logs = [{"step": 500, "loss": 2.5}, {"step": 500, "eval_loss": 2.75}, {"step": 1000, "loss": 1.25}]
        state = {"global_step": step, "log_history": [log for log in logs if log["step"] <= step]}
        path = folder / f"checkpoint-{step}/model.safetensors"
        write_layout(path, layouts.language_model(blocks), config=layouts.config(blocks), trainer_state=state)
    return folder


def test_a_row_for_each_checkpoint_in_order_of_steps_and_the_final_model_last(run, tmp_path):
    write_layout(tmp_path / "model.safetensors", layouts.language_model(2), config=layouts.config(2))
    assert [list(row[:4]) for row in table_rows(run(write_run(tmp_path), "--markdown").out)[1:4]] == [
        ["checkpoint-500/model.safetensors", "500", "2.5", "2.75"],
        ["checkpoint-1000/model.safetensors", "1,000", "1.25", "-"],
        ["model.safetensors", "-", "-", "-"],
    ]


@pytest.mark.parametrize("output", ["--markdown", "--text", "--html"])
def test_the_summary_is_given_once(run, tmp_path, output):
    both = run(write_run(tmp_path), output).out
    assert "A Training Run of 2 Checkpoints" in both
    alone = run(tmp_path / "checkpoint-500", output).out
    assert both.count("This model generates") == alone.count("This model generates")


def test_json_and_a_list_have_every_checkpoint(run, tmp_path):
    lines = run(write_run(tmp_path), "--json").out.splitlines()
    assert [json.loads(line)["progress"]["loss"] for line in lines] == [2.5, 1.25]
    assert "Saved at step 500, with a loss of 2.5." in run("list", tmp_path, "--markdown").out


def test_two_runs_are_not_one(run, tmp_path):
    write_run(tmp_path / "a")
    write_run(tmp_path / "b")
    assert "Training Run" not in run(tmp_path, "--markdown").out
