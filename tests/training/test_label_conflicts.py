import pytest

from absa_hf.core.record_validation import make_record
from absa_hf.data.label_conflicts import find_label_conflicts

TEXT = "Hot tea, and weak tea."


def create_record(text=TEXT, occurrence=0, **fields):
    start = (text.lower().index, text.lower().rindex)[occurrence]("tea")
    aspect = {"term": text[start : start + 3], "start": start, "end": start + 3} | fields
    return make_record({"text": text, "aspects": [aspect]})


@pytest.mark.parametrize(
    ("fields", "is_conflict"),
    [
        ({}, True),
        ({"text": "  HOT TEA and weak tea"}, True),
        ({"category": "drinks", "opinions": ["Hot"]}, True),
        ({"label": "positive"}, False),
        ({"occurrence": 1}, False),
        ({"category": "price"}, False),
        ({"opinions": ["weak"]}, False),
    ],
)
def test_only_the_same_aspect_with_another_label_conflicts(fields, is_conflict):
    first = create_record(label="positive", category="drinks", opinions=["Hot"])
    conflicts = find_label_conflicts([first, create_record(**{"label": "negative"} | fields)])
    assert conflicts == [(TEXT, "tea", ["negative", "positive"])] * is_conflict


def test_a_run_reports_conflicts_within_and_across_files(absa, encoder, tmp_path):
    header = "text,aspect,label\n"
    rows = "Hot tea,tea,positive\nOld cake,cake,negative\nOld cake,cake,neutral\n"
    (tmp_path / "a.csv").write_text(header + rows)
    (tmp_path / "b.csv").write_text(header + "Hot tea!,tea,negative\n")
    flags = "--model_name_or_path", encoder, "--max_steps", 1, "--output_dir", tmp_path / "m"
    log = absa("train", "--train_file", tmp_path / "a.csv", tmp_path / "b.csv", *flags).err
    assert "2 aspect(s) have conflicting labels" in log
