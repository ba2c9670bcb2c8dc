import errno
import os
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import run_python

from absa_hf import AbsaError
from absa_hf.utils.atomic_io import write_atomically
from absa_hf.utils.locking import acquire_lock


def test_importing_sets_library_defaults_before_torch_and_keeps_the_users(monkeypatch):
    names = ["OMP_WAIT_POLICY", "ORT_DISABLE_TELEMETRY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    script = (
        "import os, sys, absa_hf; from huggingface_hub.constants import HF_HUB_ETAG_TIMEOUT\n"
        "print(*map(os.getenv, sys.argv[1:]), HF_HUB_ETAG_TIMEOUT, 'torch' in sys.modules)"
    )
    environment = {"LRU_CACHE_CAPACITY": "7", "HF_HUB_ETAG_TIMEOUT": str(10**15)}
    result = run_python("-c", script, *names, "LRU_CACHE_CAPACITY", env=environment)
    assert result.stdout.split() == ["PASSIVE", "1", "32", "7", "3600", "False"]


def test_a_lock_is_exclusive_and_leaves_no_file(tmp_path):
    path = tmp_path / "lock"
    path.touch()  # As a killed process leaves it.
    with acquire_lock(path, "busy"):
        for _ in range(2):
            with pytest.raises(AbsaError, match="busy"), acquire_lock(path, "busy"):
                pass
    assert not path.exists()


def test_a_target_that_cannot_be_replaced_keeps_both_versions(tmp_path, monkeypatch):
    path = tmp_path / "labels.csv"
    path.write_text("old")
    denial = PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    monkeypatch.setattr(Path, "replace", Mock(side_effect=denial))
    with pytest.raises(AbsaError, match="close it") as error, write_atomically(path) as temporary:
        temporary.write_text("new")
    assert (path.read_text(), temporary.read_text()) == ("old", "new")
    assert str(temporary) in str(error.value)
