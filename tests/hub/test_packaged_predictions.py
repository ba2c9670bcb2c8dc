"""The packaged models reproduce the predictions that were recorded in float32 at their release."""

import pytest
from helpers import FIXTURES, read_lines
from huggingface_hub import try_to_load_from_cache

import absa_hf
from absa_hf.hub.pretrained import ENCODERS

SCORE_TOLERANCE = 2e-3


def approximate_scores(value):
    if isinstance(value, dict):
        return {key: approximate_scores(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(approximate_scores, value))
    return pytest.approx(value, abs=SCORE_TOLERANCE) if isinstance(value, float) else value


@pytest.mark.pretrained
@pytest.mark.filterwarnings("ignore:the model cannot read")
@pytest.mark.parametrize("name", ENCODERS)
def test_predictions_match_the_recorded_outputs(name):
    repo_id, revision = ENCODERS[name]
    if not isinstance(try_to_load_from_cache(repo_id, "model.safetensors", revision=revision), str):
        pytest.skip(f"{repo_id} is not cached; run: absa predict {name} --text Hi")
    absa = absa_hf.load(name, dtype="float32")
    for case in read_lines((FIXTURES / "recorded" / f"{name}.jsonl").read_text(encoding="utf-8")):
        assert absa(case["input"], topics=case.get("topics")) == approximate_scores(case["output"])
