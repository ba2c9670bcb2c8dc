"""Prediction per section of a review: a cell, an item under "Pros:" or "Cons:", a translation."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ..core.language_detection import set_unreadable_flag
from ..core.records import OTHER, Aspect, Prediction, Record, collect_aspects
from ..core.segmentation import Span
from ..data.schema.cell_parsing import CELL_SEPARATOR
from ..data.schema.column_aliases import get_column_polarity
from .non_answers import find_answer_start
from .pages.snippets import select_evidence_span
from .topics.statement_vectors import Statement, VectorPredictor

_TRANSLATION = re.compile(
    r"\((?:(?:Translated by|Übersetzt von|Traduit par|Traducid[oa] por|Tradotto da|Vertaald door"
    r"|Traduzido pelo|Tradução do|Przetłumaczone przez|Переведено) Google"
    r"|Von Google übersetzt|Google による翻訳|由 Google (?:提供)?翻[译譯])\)"
    r"(.+?)(?:\((?:Original\w?|Origineel|Oryginał|\w+ d['’]origine|Оригинал|原文)\)|\Z)",
    re.DOTALL,
)
_HEADING_NAMES = {
    "positive": "pros|prós|positives|advantages|likes|pluses|strengths|the good|vorteile|avantages"
    "|points forts|ventajas|vantagens|voordelen|плюсы|достоинства|优点",
    "negative": "cons|contras|negatives|disadvantages|dislikes|minuses|weaknesses|the bad"
    "|nachteile|inconvénients|points faibles|desventajas|desvantagens|nadelen|минусы|недостатки"
    "|缺点",
    "summary": "overall|verdict|summary|conclusion|bottom line|fazit",
}
# Without a colon these are ordinary words.
_LABEL_NAMES = {
    "positive": "pro|positive|plus|good|liked|what i liked?",
    "negative": "con|contra|negative|minus|bad|disliked|what i (?:disliked?|di?d?o?n['’]t like)",
    "summary": "notes?",
}
_HEADING = re.compile(
    "|".join(
        # At a line's or sentence's start with a colon, or alone on a line.
        rf"(?P<{kind}>(?:^|(?<=[.!?;>]))[ \t*#_•-]{{0,8}}(?:the )?"
        rf"(?:(?:{names}|{_LABEL_NAMES[kind]})[ *_]{{0,3}}[:：·][*_]*"
        rf"|(?:{names})[ *_]{{0,3}}(?:\r?$|[–-] ))"
        rf"|(?<!and)(?<![&/]) (?=[pc])(?:{names}):)"  # "Pros: price Cons: weight"
        for kind, names in _HEADING_NAMES.items()
    ),
    re.IGNORECASE | re.MULTILINE,
)
_SIGN_HEADING = re.compile(
    r"^[ \t]*(?:(?P<positive>[+➕👍✅])|(?P<negative>[-–➖👎❌]))\W{0,3}?(?=[^\W\d])", re.MULTILINE
)
_LIST_END = re.compile(r"(?<=\S)[ \t\r]*\n\s*\n(?!\s*(?:[*•+–-]|\d+[.)]))")
_LINE = re.compile(r"[ \t]*(?:[*•+–-]+|\d+[.)] )?[ \t]*((?:(?!<br)[^\r\n])+)|<br ?/?>")
_LIST_ITEM = re.compile(r"(?:(?:the|an?|and) )*(\w[^,;.!]*)", re.IGNORECASE)
# Among cons, "Better wifi" and "Everything" are complaints.
_REQUEST = re.compile(
    r"(?:an? )?(?:more|less|fewer|better|bigger|larger|faster|quicker|cheaper|cleaner|shorter"
    r"|improve|needs?)\b(?!.* than )|everything\W*$",
    re.IGNORECASE,
)
_WORD = re.compile(r"\w+")
_MAX_ITEM_WORDS, _MAX_ITEM_LENGTH = 3, 40
_MAX_MODIFIERS_PER_TERM = 2
_MIN_OVERRIDING_SCORE = 0.8  # For a prediction to override the polarity of its section.


class Section(NamedTuple):
    """A span of a text. `polarity` is that of its column or heading, if any."""

    start: int
    end: int
    polarity: str | None = None


class SectionPredictor(VectorPredictor):
    """Predicts each section separately, and reports offsets in the full text.

    With `only_detects_statements`, `topics` only add the statements that the taggers miss.
    """

    only_detects_statements = False

    def predict(self, records: list[Record]) -> list[Record]:
        with self.retain_token_vectors():
            results, statements = self._predict_records(records)
            self.embed_statements(statements)
        return results

    def _predict_records(self, records: list[Record]) -> tuple[list[Record], dict[int, Statement]]:
        """Return the predictions, and each statement in its section by its key in the full text."""
        sections = list(map(split_sections, records))
        inputs = [
            Record(record.text[start:end], record.aspects)
            for record, record_sections in zip(records, sections, strict=True)
            for start, end, _ in record_sections
        ]
        outputs = iter(self._predict_sections(inputs, list(chain.from_iterable(sections))))
        results, statements = [], {}
        for record, record_sections, is_unreadable in zip(
            records, sections, self.detect_unreadable(records), strict=True
        ):
            aspects = []
            for section, output in zip(record_sections, outputs, strict=False):
                for aspect in output.aspects_or_empty:
                    aspects.append(_shift(aspect, section.start))
                    key = _create_statement(record.text, aspects[-1]).compute_key()
                    statements[key] = _create_statement(output.text, aspect)
            results.append(set_unreadable_flag(record.with_aspects(aspects), is_unreadable))
        return results, statements

    def predict_topics(self, records: list[Record]) -> list[list[str]]:
        """Return the topic of each aspect of `records`, by its term and its opinions."""
        queries = [
            Record(
                r.text, [Aspect(a.term, a.span, a.category, a.opinions) for a in r.aspects or ()]
            )
            for r in records
        ]
        outputs = super().predict(queries)
        return [[aspect.extras["topic"] for aspect in r.aspects_or_empty] for r in outputs]

    def _predict_sections(self, inputs: list[Record], sections: list[Section]) -> list[Record]:
        labels, outputs = self.processor.labels, super().predict(inputs)
        for record, output in zip(inputs, outputs, strict=True):
            if self.only_detects_statements and record.aspects is None:
                output.aspects = merge_statements(output.aspects_or_empty)
        outputs = [
            apply_polarity(output, polarity, labels) if polarity and polarity in labels else output
            for output, (*_, polarity) in zip(outputs, sections, strict=True)
        ]
        # The list items that `apply_polarity` added have no topic.
        if self.topics and not self.only_detects_statements:
            items = [
                Record(output.text, aspects)
                for output in outputs
                if (aspects := [a for a in output.aspects_or_empty if "topic" not in a.extras])
            ]
            topics = chain.from_iterable(self.predict_topics(items))
            for aspect, topic in zip(collect_aspects(items), topics, strict=True):
                aspect.extras["topic"] = topic
        return outputs

    def detect_unreadable(self, records: list[Record]) -> list[bool]:
        return super().detect_unreadable([Record(join_sections(record)) for record in records])


def find_translation_span(text: str) -> Span:
    """Return the span of Google's translation in a bilingual review, else of the full text."""
    match = _TRANSLATION.search(text)
    return match.span(1) if match else (0, len(text))


def split_sections(record: Record) -> list[Section]:
    """Return the sections that have content. A record that lists its aspects is one section."""
    text = record.text
    if record.aspects is not None:
        return [Section(0, len(text))]
    sections = []
    for column, (offset, cell_end) in (record.text_spans or {"": (0, len(text))}).items():
        start, end = find_translation_span(text[offset:cell_end])
        cell = Section(offset + start, offset + end, get_column_polarity(column))
        for section in _split_at_headings(text, cell):
            answer_start = section.start + find_answer_start(text[section.start : section.end])
            if answer_start < section.end:
                sections.append(section._replace(start=answer_start))
    return sections


def join_sections(record: Record) -> str:
    return "\n\n".join(record.text[start:end] for start, end, _ in split_sections(record))


def apply_polarity(record: Record, polarity: str, labels: list[str]) -> Record:
    """Label the mentions of a pros or cons section that have no sentiment by themselves."""
    text, aspects = record.text, record.aspects_or_empty
    prediction = Prediction(polarity, {label: float(label == polarity) for label in labels})
    missed_items = [
        Aspect(text[start:end], (start, end), prediction=prediction)
        for start, end in _find_missed_items(text, aspects)
    ]
    return record.with_aspects(_relabel_aspects(text, aspects, polarity) + missed_items)


def restrict_to_sections(record: Record) -> Record:
    """Correct the aspects that were predicted for a whole text, as `absa predict` does.

    Those outside every section are dropped, and the others get their section's polarity.
    """
    text, predicted = record.text, record.aspects_or_empty
    sections = split_sections(Record(text, text_spans=_find_cell_spans(record)))
    if sections == [Section(0, len(text))]:
        return record
    aspects = [aspect for aspect in predicted if not _get_evidence_spans(aspect)]
    for start, end, polarity in sections:
        members = [
            replace(
                aspect,
                opinions=[o for o in aspect.opinions or () if _is_end_within(o.span, start, end)],
            )
            for aspect in predicted
            if _is_end_within(next(iter(_get_evidence_spans(aspect)), None), start, end)
        ]
        aspects += _relabel_aspects(text[start:end], members, polarity) if polarity else members
    return record.with_aspects(aspects)


def _create_statement(text: str, aspect: Aspect) -> Statement:
    return Statement.from_spans(text, select_evidence_span(aspect), aspect.opinion_spans)


def merge_statements(aspects: list[Aspect]) -> list[Aspect]:
    """Merge the copies of a term that several topics gave, and drop repeated evidence.

    Each opinion without a term becomes an aspect, since each may be about another topic.
    """
    terms: dict[tuple, Aspect] = {}
    for aspect in (aspect for aspect in aspects if aspect.span):
        first = terms.setdefault((aspect.span, aspect.category, aspect.label), aspect)
        if opinions := [o for o in aspect.opinions or () if o not in (first.opinions or ())]:
            first.opinions = sorted(
                [*(first.opinions or ()), *opinions], key=lambda o: o.span or ()
            )
    results = list(terms.values())
    covered = {i for a in results for span in _get_evidence_spans(a) for i in range(*span)}
    for aspect in (aspect for aspect in aspects if not aspect.span):
        if not aspect.opinions:
            results.append(aspect)
        for opinion in aspect.opinions or ():
            if covered.isdisjoint(offsets := range(*opinion.span or (0, 0))):
                covered.update(offsets)
                results.append(replace(aspect, opinions=[opinion]))
    return results


def _get_evidence_spans(aspect: Aspect) -> list[Span]:
    return [aspect.span, *aspect.opinion_spans] if aspect.span else aspect.opinion_spans


def _is_end_within(span: Span | None, start: int, end: int) -> bool:
    return span is not None and start < span[1] <= end


def _find_cell_spans(record: Record) -> dict[str, Span]:
    """Return the span of each column whose cell was joined into the text of `record`."""
    cells = {name: cell for name, cell in record.columns.items() if isinstance(cell, str) and cell}
    text, spans, start = record.text + CELL_SEPARATOR, {}, 0
    while start < len(text):
        names = [name for name in cells if text.startswith(cells[name] + CELL_SEPARATOR, start)]
        if not names:
            return {}
        end = start + len(cells.pop(names[0]))
        spans[names[0]], start = (start, end), end + len(CELL_SEPARATOR)
    return spans


def _relabel_aspects(text: str, aspects: list[Aspect], polarity: str) -> list[Aspect]:
    terms = {aspect.span: aspect.term for aspect in aspects if aspect.span}
    modifier_count = len(_WORD.findall(text)) - len(_WORD.findall(" ".join(terms.values())))
    statement_count = len({tuple(_get_evidence_spans(aspect)[:1]) for aspect in aspects})
    is_term_list = modifier_count <= _MAX_MODIFIERS_PER_TERM * statement_count
    is_request = polarity == "negative" and bool(_REQUEST.match(text))
    results = []
    for aspect in aspects:
        prediction = aspect.prediction or Prediction(polarity, {})
        is_uncertain = (prediction.score or 1) < _MIN_OVERRIDING_SCORE or aspect.label == "neutral"
        # Without a term, the evidence for a topic may be a bare noun, as in "Cons: price".
        is_evidence_only = not aspect.span and aspect.extras.get("topic", OTHER) != OTHER
        has_no_sentiment = is_uncertain or (
            is_term_list and (is_evidence_only or not aspect.opinions)
        )
        has_subject = aspect.span or is_evidence_only
        if aspect.label != polarity and (is_request or (has_subject and has_no_sentiment)):
            scores = dict.fromkeys(prediction.scores, 0.0) | {polarity: 1.0}
            aspect = replace(aspect, prediction=Prediction(polarity, scores))
        results.append(aspect)
    return results


def _split_at_headings(text: str, cell: Section) -> Iterator[Section]:
    content = text[cell.start : cell.end]
    headings = list(_HEADING.finditer(content))
    if all(heading.lastgroup == "summary" for heading in headings):
        # Without a "+" item, "-" is only a bullet.
        signs = list(_SIGN_HEADING.finditer(content))
        headings = signs if len({sign.lastgroup for sign in signs}) == 2 else []
    ends = [*(cell.start + heading.start() for heading in headings), cell.end]
    yield from _split_lines(text, cell._replace(end=ends[0]))
    for heading, end in zip(headings, ends[1:], strict=True):
        start = cell.start + heading.end()
        if heading.lastgroup != "summary":
            # A heading applies up to the next paragraph that is not a list item.
            paragraph = _LIST_END.search(text, start + 1, end)
            list_end = paragraph.start() if paragraph else end
            yield from _split_lines(text, Section(start, list_end, heading.lastgroup))
            start = list_end
        yield Section(start, end)


def _split_lines(text: str, section: Section) -> list[Section]:
    """Split pros or cons into their lines, without bullets. Other text stays in one piece."""
    if not section.polarity:
        return [section]
    lines = _LINE.finditer(text, section.start, section.end)
    return [Section(*line.span(1), section.polarity) for line in lines if line[1]]


def _find_missed_items(text: str, aspects: list[Aspect]) -> list[Span]:
    """Return the items of a list of short phrases in which the model extracted nothing."""
    items = [(item.start(1), item[1].rstrip()) for item in _LIST_ITEM.finditer(text)]
    evidence = list(map(_get_evidence_spans, aspects))
    is_list = all(
        len(words.split()) <= _MAX_ITEM_WORDS and len(words) <= _MAX_ITEM_LENGTH
        for _, words in items
    )
    if not is_list or not all(evidence):
        return []
    covered = {index for spans in evidence for span in spans for index in range(*span)}
    return [
        (start, start + len(words))
        for start, words in items
        if covered.isdisjoint(range(start, start + len(words))) and not find_answer_start(words)
    ]


def _shift(aspect: Aspect, offset: int) -> Aspect:
    def shift_span(span: Span | None) -> Span | None:
        return span and (span[0] + offset, span[1] + offset)

    opinions = aspect.opinions and [
        replace(opinion, span=shift_span(opinion.span)) for opinion in aspect.opinions
    ]
    return replace(aspect, span=shift_span(aspect.span), opinions=opinions)
