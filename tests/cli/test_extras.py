from types import SimpleNamespace

import pytest

from absa_hf import AbsaError
from absa_hf.utils import imports


@pytest.mark.parametrize(
    ("extra", "python", "names_python"),
    [("onnx", (3, 14), False), ("onnx", (3, 15), True), ("serve", (3, 15), False)],
)
def test_a_missing_extra_has_an_applicable_hint(extra, python, names_python, monkeypatch):
    monkeypatch.setattr(imports, "sys", SimpleNamespace(version_info=python))
    with pytest.raises(AbsaError, match=f"install the {extra} extra") as error:
        imports.import_extra("not_installed", extra)
    assert ("use Python 3.14" in str(error.value)) == names_python
