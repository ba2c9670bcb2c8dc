"""Which labels in files of predictions and in labelling tools' exports are gold."""

from pathlib import Path

import pytest
from helpers import read_lines, typed, write_lines

import absa_hf
from absa_hf.data.corpus import read_corpus
from absa_hf.data.options import ReadOptions
from absa_hf.data.review.manual_review import contains_manual_review
from absa_hf.data.review.relations import link_spans
from absa_hf.data.review.review_status import POLARITY_ONLY, ReviewStatus
from absa_hf.data.sources import open_source
from absa_hf.labelling.tool_exports import create_doccano_task

EXPORTS = Path(__file__).parents[1] / "fixtures" / "exports"
SCARF, KETTLE = "Lovely scarf, slow delivery.", "The kettle boils fast but the lid rattles."
SCARF_LABELS = [("scarf", "positive"), ("delivery", "negative")]
KETTLE_LABELS = [("kettle", "positive"), ("lid", "negative")]
SPAN = {"start": 7, "end": 12, "label": "positive"}


def load_corpus(data, **options):
    return read_corpus(open_source(data, ReadOptions(**options)), ReadOptions(**options))


def get_labels(corpus):
    return [(aspect.term, aspect.gold) for record in corpus.records for aspect in record.aspects]


@pytest.fixture
def predictions():
    fields = {"label": "neutral", "scores": {"negative": 0.1, "neutral": 0.7, "positive": 0.2}}
    terms = {SCARF: ["scarf", "delivery"], KETTLE: ["kettle"], "We came.": []}
    return [
        {"text": text, "aspects": [{"term": term, **fields} for term in text_terms]}
        for text, text_terms in terms.items()
    ]


def test_a_correction_makes_only_its_aspect_gold_and_only_for_polarity(predictions):
    predictions[0]["aspects"][0]["label"] = "positive"
    for rows in (predictions, absa_hf.load_records(predictions)):
        corpus = load_corpus(rows)
        assert get_labels(corpus) == [("scarf", "positive")]
        assert [record.source_annotation for record in corpus.records] == [POLARITY_ONLY]
        assert corpus.repair_counts[ReviewStatus.PREDICTED.value] == 2
    trusted = load_corpus(predictions, trust_predictions=True)
    assert len(trusted.records) == 3 and trusted.aspect_count == 3


def test_a_text_with_every_aspect_corrected_is_complete(predictions):
    predictions[1]["aspects"][0]["label"] = "positive"
    [record] = load_corpus(predictions).records
    assert (record.text, record.source_annotation) == (KETTLE, None)


@pytest.mark.parametrize("hash_column", ["prediction_hash", "Hash"])
def test_predictions_without_their_score_columns_are_not_gold(hash_column):
    row = {"text": SCARF, "aspect": "scarf", **SPAN, hash_column: "/he3b0c442"}
    with pytest.raises(absa_hf.AbsaError, match="put yes"):
        load_corpus([row])
    assert get_labels(load_corpus([row | {"checked": "yes"}])) == SCARF_LABELS[:1]


def test_a_predicted_text_without_aspects_is_not_gold_when_the_scores_are_lost():
    row = {"text": SCARF, "aspect": "scarf", **SPAN, "prediction_hash": "/he3b0c442"}
    rows = [row, dict.fromkeys(row, "") | {"text": "We came."}]
    assert absa_hf.load_records(rows) == [{"text": SCARF}, {"text": "We came."}]


@pytest.mark.parametrize(
    "cells",
    [
        {"Target": "scarf", "label": "positive", "score_negative": 0.1, "score_positive": 0.9},
        {"aspect": "scarf", "Sentiment": "positive", "score_negative": 0.1, "score_positive": 0.9},
        {"aspect": "scarf", "label": "pos", "score_negative": 0.1, "score_positive": 0.9},
        {"aspect": "scarf", "label": "positive", "score_negative": "10%", "score_positive": "90%"},
        {"aspect": "scarf", "label": "positive", "score": "90,0 %"},
    ],
)
def test_renamed_or_reformatted_predictions_are_not_gold(cells):
    with pytest.raises(absa_hf.AbsaError, match="no gold labels for 1 of its 1 aspects"):
        load_corpus([{"text": SCARF, **cells}])


def test_a_check_column_may_have_punctuation(predictions):
    predictions[1]["Checked?"] = "yes"
    assert get_labels(load_corpus(predictions)) == [("kettle", "neutral")]


def test_argilla_responses_are_gold_and_suggestions_are_not():
    rows = read_lines((EXPORTS / "argilla_responses.jsonl").read_text())
    assert get_labels(load_corpus(rows)) == SCARF_LABELS + KETTLE_LABELS
    rows[0]["aspects.responses.status"] = ["draft"]
    assert get_labels(load_corpus(rows)) == KETTLE_LABELS
    assert get_labels(load_corpus(rows, trust_predictions=True))[0] == ("delivery", "positive")
    rows[1]["aspects.responses"].append([])
    rows[1]["aspects.responses.status"].append("submitted")
    with pytest.raises(absa_hf.AbsaError, match="responses to 'aspects' disagree"):
        load_corpus(rows)


@pytest.mark.parametrize("is_nested", [True, False])
def test_argillas_other_export_forms(is_nested):
    def create_row(text, responses):
        if not is_nested:
            return {"external_id": None, "text": text, "q": responses, "q-suggestion": [SPAN]}
        cells = {"fields": {"text": text}, "suggestions": {"q": {"value": [SPAN]}}}
        return cells | {"status": "pending", "responses": {"q": responses} if responses else {}}

    response = {"value": [SPAN | {"label": "negative"}], "status": "submitted"}
    corpus = load_corpus([create_row(KETTLE, []), create_row(SCARF, [response])])
    assert get_labels(corpus) == [("scarf", "negative")] and len(corpus.records) == 1


def test_survey_columns_named_like_a_tools_are_plain_columns():
    row = {"text": SCARF, "status": "new", "product-suggestion": "Wool", "answer": "reject"}
    assert absa_hf.load_records([row]) == [row]


def test_only_accepted_prodigy_tasks_are_gold():
    corpus = load_corpus(EXPORTS / "prodigy_answers.jsonl")
    assert [(term, label.lower()) for term, label in get_labels(corpus)] == KETTLE_LABELS
    assert corpus.repair_counts == {"rejected or ignored tasks left out": 2}
    binary_task = {"text": SCARF, "spans": [SPAN], "_view_id": "ner", "answer": "accept"}
    assert load_corpus([binary_task]).records[0].source_annotation == POLARITY_ONLY


def test_a_single_prodigy_task_with_a_choice_is_one_row(tmp_path):
    task = {"text": SCARF, "tokens": [{"text": "Lovely"}], "spans": [{"start": 7, "end": 12}]}
    task |= {"_view_id": "choice", "accept": ["negative"], "answer": "accept"}
    corpus = load_corpus(write_lines(tmp_path / "a.jsonl", [task]))
    assert get_labels(corpus) == [("scarf", "negative")]
    assert corpus.records[0].source_annotation == POLARITY_ONLY


def test_an_empty_task_of_old_doccano_counts_only_if_approved():
    tasks = [(SCARF, [[7, 12, "positive"]], None), (KETTLE, [], None), ("Hi.", [], "ann")]
    rows = [{"id": 1, "text": t, "labels": s, "annotation_approver": a} for t, s, a in tasks]
    assert [record.text for record in load_corpus(rows).records] == [SCARF, "Hi."]


def test_opinions_in_doccano_relations_follow_the_offset_convention():
    entities = [
        {"id": 1, "label": "Aspect", "start_offset": 14, "end_offset": 18},
        {"id": 2, "label": "Opinion", "start_offset": 10, "end_offset": 13},
    ]
    relations = [{"from_id": 2, "to_id": 1, "type": "negative"}]
    row = {"text": "😀😀 Fine\r\nBad beds", "entities": entities, "relations": relations}
    [aspect] = load_corpus([row]).records[0].aspects
    assert (aspect.span, aspect.opinion_spans) == ((13, 17), [(9, 12)])


def test_the_printed_flags_apply_to_an_edited_doccano_suggestion():
    [record] = typed([{"text": SCARF, "aspects": [SPAN]}])
    task = create_doccano_task(record) | {"label": [[7, 12, "negative"]]}
    assert get_labels(load_corpus([task], aspect_column="label")) == [("scarf", "negative")]


def test_texts_that_a_doccano_member_never_opened_are_not_gold(tmp_path):
    empty = [{"id": n, "text": text, "label": []} for n, text in enumerate([SCARF, KETTLE, "Hi."])]
    write_lines(tmp_path / "ann.jsonl", [empty[0] | {"label": [[7, 12, "positive"]]}, *empty[1:]])
    write_lines(tmp_path / "bo.jsonl", [empty[1] | {"label": [[30, 33, "negative"]]}, empty[0]])
    assert [record.text for record in load_corpus(tmp_path / "ann.jsonl").records] == [SCARF]
    corpus = load_corpus(tmp_path)
    assert [record.text for record in corpus.records] == [SCARF, KETTLE]
    assert corpus.repair_counts == {ReviewStatus.EMPTY.value: 1}
    trusted = load_corpus(tmp_path, trust_predictions=True)
    assert [len(record.aspects) for record in trusted.records] == [1, 0, 1]


@pytest.mark.parametrize("changes", [{}, {"label": []}])
def test_an_unopened_doccano_suggestion_is_not_gold(changes):
    [record] = typed([{"text": SCARF, "aspects": [SPAN]}])
    task = create_doccano_task(record) | {"id": 1} | changes
    assert not absa_hf.load_records([task])[0].get("aspects")
    with pytest.raises(absa_hf.AbsaError, match="trust_predictions"):
        load_corpus([task])


def test_label_studio_annotations_copied_from_predictions_are_not_gold(tmp_path):
    annotation = {"result": [{"value": SPAN | {"labels": ["positive"]}}], "parent_prediction": 4}
    tasks = [
        {"data": {"text": text}, "annotations": [annotation | {"lead_time": seconds}]}
        for text, seconds in [(SCARF, 3.5), (KETTLE, None)]
    ]
    assert get_labels(load_corpus(write_lines(tmp_path / "a.jsonl", tasks))) == SCARF_LABELS[:1]


@pytest.mark.parametrize("name", ["doccano_relations.jsonl", "label_studio_relations.json"])
def test_relations_join_aspects_and_opinions(name):
    aspects = load_corpus(EXPORTS / name).records[0].aspects
    assert [(a.term, a.gold, [(o.term, o.span) for o in a.opinions]) for a in aspects] == [
        ("scarf", "positive", [("Lovely", (0, 6))]),
        ("delivery", "negative", [("slow", (14, 18))]),
    ]


@pytest.mark.parametrize(
    ("aspect_label", "opinion_label", "relation", "expected"),
    [
        ("Target", "Opinion", ("o", "a", "negative"), {}),
        ("negative", "Opinion term", ("a", "o", "has_opinion"), {}),
        ("Aspect", "negative", ("o", "a", None), {}),
        ("FOOD", "Opinion", ("a", "o", "negative"), {"category": "FOOD"}),
    ],
)
def test_the_sentiment_may_be_on_either_span(aspect_label, opinion_label, relation, expected):
    spans = {
        "a": {"term": "tea", "label": aspect_label},
        "o": {"term": "old", "label": opinion_label},
    }
    assert link_spans(spans, [relation]) == [
        {"term": "tea", "label": "negative", "opinions": [{"term": "old"}], **expected}
    ]


def test_files_with_manual_review_are_recognized(predictions, tmp_path):
    sheet = tmp_path / "s.csv"
    for encoding in ("utf-8", "cp1252", "utf-16"):
        sheet.write_text("text_id,text,aspect,label,checked\n1,Café,tea,x,yes\n", encoding)
        assert contains_manual_review(sheet)
    assert contains_manual_review(EXPORTS / "prodigy_answers.jsonl")
    assert not contains_manual_review(write_lines(tmp_path / "a.jsonl", predictions))
    predictions[1]["aspects"][0]["label"] = "positive"
    assert contains_manual_review(write_lines(tmp_path / "a.jsonl", predictions))
