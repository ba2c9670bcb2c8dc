"""Two real CPU ranks on loopback."""

import json
import os
import socket

import pytest
import torch
from gradients import TASK_SETS, compute_reference_gradients, create_one_step_trainer
from helpers import ALL_PARTS, read_json, read_lines, run_python, sample, scores_of, write_lines

from absa_hf.training.arguments import assign_shared_device


def launch(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return run_python(
        *("-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2),
        *("--main_process_ip", "127.0.0.1", "--main_process_port", port),
        *command,
        env={"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
    )


def test_two_ranks_get_the_gradient_and_scores_of_one(encoder, tmp_path):
    launch("tests/gradients.py", encoder, tmp_path)
    for tasks in TASK_SETS:
        single_process = create_one_step_trainer(encoder, tmp_path, tasks)
        expected, scores = (
            compute_reference_gradients(single_process),
            single_process.evaluate(sample() * 5),
        )
        assert ("extractor.weight" in expected) == (tasks == "both")
        for rank in (0, 1):
            result = torch.load(tmp_path / f"{tasks}-{rank}.pt")
            torch.testing.assert_close(result["gradients"], expected, atol=1e-5, rtol=1e-4)
            assert result["scores"] == pytest.approx(scores)
    assert scores["eval_count"] == 5 * sum(len(record["aspects"]) for record in sample())


def test_a_run_and_a_prediction_job_on_two_ranks(absa, quick, tmp_path):
    model = tmp_path / "model"
    recipe = quick | ALL_PARTS | {"fgm_epsilon": 0.05, "output_dir": str(model)}
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    assert launch("run_absa.py", tmp_path / "recipe.json").stdout.count("Test:") == 1
    scores = json.loads(absa("evaluate", model, "sample", "--json").out)
    assert (
        scores["confusion_matrix"] == read_json(model / "metrics.json")["test"]["confusion_matrix"]
    )

    rows = [record | {"id": index} for index, record in enumerate(sample() * 9)]
    data = write_lines(tmp_path / "rows.jsonl", rows)
    single_process = run_python(
        "-m", "absa_hf", "predict", model, data, env={"OMP_NUM_THREADS": "1"}
    )
    assert launch("-m", "absa_hf", "predict", model, data).stdout == single_process.stdout
    assert [json.loads(line)["id"] for line in single_process.stdout.splitlines()] == list(
        range(len(rows))
    )


def test_two_ranks_read_disjoint_shards_and_write_one_file(absa, plain_model, tmp_path):
    rows = [record | {"id": index} for index, record in enumerate(sample() * 9)]
    (shards := tmp_path / "shards").mkdir()
    files = 3
    size = len(rows) // files
    for index in range(files):
        write_lines(shards / f"part-{index}.jsonl", rows[index * size :][:size])
    expected = read_lines(absa("predict", plain_model, shards).out)
    output = tmp_path / "out" / "all.jsonl"
    log = launch("-m", "absa_hf", "predict", plain_model, shards, "--output", output).stderr
    actual = read_lines(output.read_text())
    assert [row["id"] for row in actual] == list(range(len(rows)))
    torch.testing.assert_close(scores_of(actual), scores_of(expected), atol=1e-5, rtol=0)
    assert list(output.parent.iterdir()) == [output]
    # The first process names each file that it reads.
    assert "part-2" in log and "part-1" not in log


@pytest.mark.parametrize(("device_count", "expected"), [(1, "0"), (2, "1"), (4, "3")])
def test_ranks_that_share_a_gpu_get_a_valid_device_index(device_count, expected, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert assign_shared_device(device_count) == (device_count < 4)
    assert os.environ["LOCAL_RANK"] == expected
