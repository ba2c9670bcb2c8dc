"""Pairs, triplets and quads, as word indices or as strings with their elements in any order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ...core.alignment import align_by_opinions
from ...core.errors import AbsaError, quote
from ...core.records import Aspect, Opinion
from ...core.segmentation import Span, find_term, normalize_words
from ..labels import is_polarity
from ..options import ReadOptions, split_choices
from .cell_parsing import as_integer, as_text, is_null
from .tokens import get_term_from_words, get_word_spans

# Nearly all terms occur in their text. A category such as "food" does so only sometimes.
MIN_TERM_FRACTION = 0.7

_ROLES = ("term", "category", "opinion", "label")
# The label words of generative models.
_LABEL_WORDS = {"great": "positive", "ok": "neutral", "bad": "negative"}
_OPINION_WORDS = {"good", "great", "bad", "nice", "best", "excellent", "love", "terrible", "not"}
_COMMON_CATEGORIES = {"food", "drinks", "service", "staff", "price", "ambience", "location"}
_MIN_REPEATS_IN_SMALL_SET = 4
_MAX_SAMPLE_TUPLES = 300

Order = tuple[str, ...]


def parse_tuples(text: str, tuples: Sequence[Any], orders: Sequence[Order]) -> list[dict[str, Any]]:
    """Return the aspects of one text. `orders` has the element order for each tuple length."""
    if not all(map(_is_string_tuple, tuples)):
        spans = get_word_spans(text)
        return [_parse_index_tuple(text, spans, item) for item in tuples]
    parsed = [_parse_string_tuple(item, orders) for item in dict.fromkeys(map(tuple, tuples))]
    # Categories are added afterwards, or the term "food" in the category "food" would be implicit.
    align_by_opinions(text, [aspect for aspect, _ in parsed])
    return [aspect.to_dict() | {"category": category} for aspect, category in parsed]


def infer_tuple_orders(rows: Iterable[tuple[str, Any]], options: ReadOptions) -> tuple[Order, ...]:
    """Return an element order for each length of string tuple in `rows` of (text, tuples)."""
    if options.tuple_order:
        return tuple(map(_parse_order, options.tuple_order.split(";")))
    samples = defaultdict(list)
    for text, tuples in rows:
        for item in filter(_is_string_tuple, tuples if isinstance(tuples, list | tuple) else ()):
            samples[len(item)].append((text, item))
    orders: list[Order] = []
    for sample in sorted(samples.values(), key=len, reverse=True):
        try:
            orders.append(_infer_order(sample[:_MAX_SAMPLE_TUPLES]))
        except AbsaError:
            if not orders:  # Tuples of a rarer length fail in their rows, which can be skipped.
                raise
    return tuple(orders)


def compute_fraction_in_text(texts: Sequence[str], values: Sequence[Any]) -> float:
    """Return the fraction of `values` in their text. NULL counts, since no category is NULL."""
    pairs = zip(texts, values, strict=True)
    return sum(is_null(v) or bool(find_term(text, as_text(v))) for text, v in pairs) / len(values)


def _parse_order(value: str) -> Order:
    order = tuple(split_choices("tuple_order", value, _ROLES))
    if "label" not in order or len(set(order)) < len(order):
        raise AbsaError(f"tuple_order must have 'label' and no role twice, got {value!r}")
    return order


def _is_string_tuple(item: Any) -> bool:
    return (
        isinstance(item, list | tuple)
        and any(isinstance(value, str) for value in item)
        and all(isinstance(value, str | int | None) for value in item)
    )


def _is_label(value: Any) -> bool:
    if not isinstance(value, str | int):
        return False
    return is_polarity(value) or value in _LABEL_WORDS or as_integer(value) is not None


def _parse_string_tuple(item: Sequence[Any], orders: Sequence[Order]) -> tuple[Aspect, str | None]:
    order = next((order for order in orders if len(order) == len(item)), None)
    if order is None:
        raise AbsaError(
            f"the tuple {quote(item)} has {len(item)} elements, unlike the file's other tuples; "
            "correct it, or set tuple_order"
        )
    values = dict(zip(order, ("" if is_null(v) else as_text(v).strip() for v in item), strict=True))
    aspect = Aspect(values.get("term", ""), gold=_LABEL_WORDS.get(values["label"], values["label"]))
    if "opinion" in values:
        aspect.opinions = [Opinion(values["opinion"])] if values["opinion"] else []
    return aspect, values.get("category") or None


def _parse_index_tuple(text: str, spans: list[Span], item: Any) -> dict[str, Any]:
    """Parse lists of word indices, which have every word or only the first and the last."""
    elements = item if isinstance(item, list | tuple) else ()
    index_lists = [element for element in elements if isinstance(element, list | tuple)]
    names = sorted((e for e in elements if not isinstance(e, list | tuple)), key=_is_label)
    has_integers = all(type(index) is int for indices in index_lists for index in indices)
    if not (has_integers and len(index_lists) in (1, 2) and len(names) in (1, 2)):
        raise AbsaError(
            f"invalid triplet {quote(item)}; expected ([term's word indices], [opinion's], 'POS'), "
            "counting from 0"
        )
    term, *opinions = (
        get_term_from_words(text, spans, min(indices), max(indices)) if {*indices} - {-1} else None
        for indices in index_lists
    )
    aspect: dict[str, Any] = (term or {"term": "NULL"}) | {"label": names[-1]}
    if opinions:
        aspect["opinions"] = list(filter(None, opinions))
    return aspect | ({"category": names[0]} if len(names) == 2 else {})


def _infer_order(sample: list[tuple[str, Sequence[Any]]]) -> Order:
    texts, tuples = zip(*sample, strict=True)
    columns = list(zip(*tuples, strict=True))
    in_text = [compute_fraction_in_text(texts, column) for column in columns]
    label_counts = [sum(map(_is_label, column)) for column in columns]
    label = max(range(len(columns)), key=lambda index: (label_counts[index], -in_text[index]))
    if 2 * label_counts[label] < len(tuples) or not 2 <= len(columns) <= 4:
        raise AbsaError(
            f"cannot infer the elements of {quote(tuples[0])}; a tuple needs a label such as "
            "'positive', with at most a term, a category and an opinion; or set tuple_order"
        )
    roles = {label: "label"}
    others = [index for index in range(len(columns)) if index != label]
    # On a tie the second element is the category, as in most files.
    category = min(others, key=lambda index: (in_text[index], index != 1))
    if len(others) == 3 or in_text[category] < MIN_TERM_FRACTION:
        roles[category] = "category"
        others.remove(category)
    names: Order | None = ("term", "opinion")
    if len(others) == 2:
        first_count, second_count = (_count_opinions(columns[index]) for index in others)
        if first_count > 3 * second_count + 1:
            others.reverse()
        elif len(columns) == 3 and not second_count:
            names = _infer_two_roles(columns[others[0]], columns[others[1]], columns[label])
    if names is None:
        raise AbsaError(
            f"tuples such as {quote(tuples[0])} could hold a category or an opinion; set "
            "tuple_order to their order, such as term,category,label or term,opinion,label"
        )
    roles |= dict(zip(others, names, strict=False))
    return tuple(roles[index] for index in range(len(columns)))


def _infer_two_roles(
    first: Sequence[Any], second: Sequence[Any], labels: Sequence[Any]
) -> Order | None:
    """Return the roles of two elements that both occur in the text, or None on a tie."""
    first, second = (
        ["" if is_null(value) else as_text(value).strip().casefold() for value in column]
        for column in (first, second)
    )
    equal_count = sum(bool(a) and a == b for a, b in zip(first, second, strict=True))
    if 10 * equal_count >= len(first):
        return ("category", "term") if len(set(first)) < len(set(second)) else ("term", "category")
    if sum(value in _COMMON_CATEGORIES for value in second) >= MIN_TERM_FRACTION * len(second):
        return "term", "category"
    # An opinion word implies its label, whereas a category or a term occurs with any label.
    labels_by_value = defaultdict(list)
    for value, label in zip(second, labels, strict=True):
        labels_by_value[value].append(label)
    repeated = [group for value, group in labels_by_value.items() if value and len(group) > 1]
    has_any_label = 2 * sum(len(set(group)) > 1 for group in repeated) > len(repeated)
    if "" not in second and _is_small_set(second):
        if has_any_label:
            return "term", "category"
        if len(set(labels)) == 1:
            return None
    return None if has_any_label and _is_small_set(first) else ("term", "opinion")


def _is_small_set(values: Sequence[str]) -> bool:
    return _MIN_REPEATS_IN_SMALL_SET * max(2, len(set(values))) <= len(values)


def _count_opinions(column: Sequence[Any]) -> int:
    return sum(not _OPINION_WORDS.isdisjoint(normalize_words(as_text(value))) for value in column)
