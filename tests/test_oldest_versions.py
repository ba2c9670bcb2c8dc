"""A saved model runs without the package, on the oldest libraries that its card names."""

import json
import os
import subprocess

import pytest
import torch
from helpers import PIZZA, scores_of, spans_of

import absa_hf
from absa_hf.hub.card import MIN_REMOTE_CODE_VERSIONS

PYTHON = os.environ.get("ABSA_OLDEST_PYTHON")
SCRIPT = """
import json, sys, torch, transformers
records, *models = sys.argv[1:]
pipelines = [transformers.pipeline("absa", model=path, trust_remote_code=True) for path in models]
versions = {"torch": torch.__version__, "transformers": transformers.__version__}
print(json.dumps([versions, [absa(json.loads(records)) for absa in pipelines]]))
"""


@pytest.mark.skipif(not PYTHON, reason="ABSA_OLDEST_PYTHON is not set")
def test_saved_models_predict_the_same_on_the_oldest_versions(span_model, full_model, tmp_path):
    records, models = [PIZZA, {"text": "The soup was cold."}], [span_model, full_model]
    output = subprocess.check_output(
        [PYTHON, "-I", "-c", SCRIPT, json.dumps(records), *models],
        env=os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"},
        cwd=tmp_path,
    )
    versions, predictions = json.loads(output)
    for library, version in MIN_REMOTE_CODE_VERSIONS.items():
        assert versions[library].startswith(f"{version}.")
    for model, actual in zip(models, predictions, strict=True):
        expected = absa_hf.load(model)(records)
        assert list(map(spans_of, actual)) == list(map(spans_of, expected))
        torch.testing.assert_close(scores_of(actual), scores_of(expected), atol=1e-4, rtol=0)
