"""Overlong lines and decompression bombs are rejected before they are held in memory."""

import bz2
import gzip
import io
import json
import lzma
import sys
import tracemalloc
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow
import pytest
from pyarrow import parquet

from absa_hf import AbsaError, load_records
from absa_hf.data.formats import file_io, semeval_xml

LINE_LIMIT = 10_000
LONG_VALUE = b"a" * 400 * LINE_LIMIT
PREFIXES = {
    "a.txt": b"",
    "a.csv": b"text,id\nGood.,1\n",
    "first_line.jsonl": b'{"text": "',
    "a.jsonl": b'{"text": "Good."}\n{"text": "',
    "a.json": b'[\n{"text": "',
    "a.xml": b"<sentences><sentence><text>",
    "a.seg": b"Good $T$\ntea\n1\n",
    "a.conll": b"Good O\ntea B-POS\n. O\n. O\n",
    "a.aste": b"Good tea####[([1], [0], 'POS')]\n",
}


@pytest.fixture(autouse=True)
def small_line_limit(monkeypatch):
    for module in (file_io, semeval_xml):
        monkeypatch.setattr(module, "MAX_LINE_LENGTH", LINE_LIMIT)


def assert_rejected_early(data):
    tracemalloc.start()
    try:
        with pytest.raises(AbsaError, match="past the limit"):
            load_records(data)
        assert tracemalloc.get_traced_memory()[1] < len(LONG_VALUE) / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", PREFIXES)
def test_a_long_line_is_rejected(name, tmp_path, monkeypatch):
    content = PREFIXES[name] + LONG_VALUE
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content, 1))
    assert_rejected_early(tmp_path / f"{name}.gz")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_rejected_early("-")


@pytest.mark.parametrize(("suffix", "module"), [("bz2", bz2), ("xz", lzma)])
def test_a_document_of_repeated_values_is_rejected(suffix, module, tmp_path):
    path = tmp_path / f"a.json.{suffix}"
    path.write_bytes(module.compress(b"[" + b'"a",' * 10 * LINE_LIMIT))
    with pytest.raises(AbsaError, match="100 to 1"):
        load_records(path)


def test_a_long_cell_in_a_binary_format_is_rejected(tmp_path):
    with ZipFile(tmp_path / "a.xlsx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", LONG_VALUE)
    table = pyarrow.table({"text": [LONG_VALUE.decode()]})
    parquet.write_table(table, tmp_path / "a.parquet", compression="zstd")
    for path in tmp_path.iterdir():
        assert_rejected_early(path)


def test_a_json_document_may_be_one_long_line(tmp_path):
    rows = [{"text": f"Review {index}."} for index in range(2_000)]
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps(rows).encode()))
    assert load_records(tmp_path / "a.json.gz") == rows
