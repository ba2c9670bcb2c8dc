"""Masking of e-mail addresses, phone numbers and card numbers. Character offsets are preserved."""

import re
from dataclasses import replace

from ...core.segmentation import Span
from ..breakdowns import Breakdown, make_unique
from ..polarity_matrix import TopicPolarityMatrix
from ..reviews import ISSUE
from ..topics.term_normalization import get_normalized_term

MASK = "•"

# Full-width forms, dashes and spaces, each mapped to one ASCII character.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII |= str.maketrans("‐‑‒–−\u00a0\u2009\u202f\u3000", "-----    ")
_AT = r"(?:[ ]@[ ]|[@＠]|&\#0?64;|&\#x40;|&commat;|[ ]?[(\[]at[)\]][ ]?|[ ]at[ ](?=\w+[ ]dot[ ]))"
_DOT = r"(?:\.|[ ]?[(\[]dot[)\]][ ]?|[ ]dot[ ])"
_ALPHANUMERIC = r"a-z\dÀ-ӿ"  # Without the scripts that have no spaces between words.
_SEPARATOR = r"(?:[ .\-]|[ ]-[ ]|[ ]{2}|&nbsp;)"
_GAP = rf"(?:\)?(?:{_SEPARATOR}|[ ]?/[ ]?)?\(?)"
_PREFILTER = re.compile(rf"{_AT}|\d(?:(?:\W{{0,3}}|&nbsp;)\d){{6}}", re.I | re.X)
_EMAIL = re.compile(
    rf"[{_ALPHANUMERIC}_][{_ALPHANUMERIC}_.%+'-]{{0,63}}{_AT}"
    rf"(?:[{_ALPHANUMERIC}-]{{1,63}}{_DOT}){{1,8}}[a-zа-я]{{2,24}}",
    re.I | re.X,
)
_CARD = re.compile(
    rf"""(?<!\d)(?=(
        [2-6]\d{{13,18}}
      | [2-6]\d{{3}} (?P<separator>{_SEPARATOR}) (?:\d{{6}} (?P=separator) \d{{4,5}}
          | (?:\d{{4}} (?P=separator)){{2}} \d{{3,4}} (?:(?P=separator) \d{{3}}(?![\d/]))?)
    )(?!\d))""",
    re.X,
)
# Phone numbers are matched by shape, since a mistyped or unassigned number is personal too.
_PHONE = re.compile(
    rf"""
      \d\d?[./-]\d\d?[./-](?:19|20)\d\d\b | (?:19|20)\d\d[./-]\d\d?[./-]\d\d?\b     # dates
    | (?<![\d./-]) \d\d?[./-]\d\d?[./-]\d\d(?![./-]?\d)
    | (?:[$€£¥₹]|\b(?:usd|eur|gbp|inr|rs|rp|v|version|build|firmware)\.?)[ ]?\d[\d.,]*
    | \b(?:order|booking|ref(?:erence)?|invoice|tracking|ticket|serial|flights?|product|item|store
        |sku|asin|isbn) (?:[\W_]{{0,3}}(?:id|no|number|is|was))* [\W_]{{0,3}} \d+\b(?![ .-]\d)
    | (?:\b(?:call(?:ed)?|ring|(?:tele)?phone|t[eé]l|telefon[eo]?|tel[eé]fono|mobile?|cell
        |whatsapp|fax|contact|m[oó]vil|handy|celular|portable|тел(?:ефон)?|my[ ]number)
        (?:\W{{1,3}}(?:me|us|them|back|on|at|no|number|is)){{0,3}} [\s:.\#]{{0,3}}
        (?!(?:19|20)\d\d-(?:19|20)\d\d|\d\d?00-\d\d?00\b|\d\d?(?:[ ]\d{{3}}){{2}}|\d\d?-\d\d?-)
        (?P<local>\d(?:[ -]?\d){{6,14}})
      | (?P<international>\(?\+[ ]?\(?[1-9](?:{_GAP}\d){{7,14}})
      | (?<![a-z\d])(?:(?<!\d[.,:/-])|(?<=\d{{3}}[,/])(?=\d{{3}}\D\d{{3}}\D\d{{4}})) (?P<national>
          \(?0(?!\d{{3}}[ ]?-[ ]?\d{{4}}\b(?![ -]\d)|[.,]\d)(?:{_GAP}\d){{8,14}}    # trunk prefix
        | (?:1{_SEPARATOR}?)? \(?[2-9]\d\d {_GAP} \d{{3}} {_SEPARATOR}? \d{{4}}     # North America
        | \d{{3}}[.-]\d{{3}}[.-]\d{{4}}
        | 8 {_GAP} 9\d\d {_GAP} \d{{3}} (?:{_SEPARATOR}?\d\d){{2}}                  # Russia
        | \(\d{{2,4}}\)[ ]?\d{{3,5}} {_SEPARATOR}? \d{{4}}                          # area code
        | 1[3-9]\d (?:{_SEPARATOR}?\d{{4}}){{2}}                                    # China
        | [6-9]\d{{4}} {_SEPARATOR} \d{{5}}                                         # India
        | [6-9]\d\d (?:(?:[ -]\d{{3}}){{2}}|(?:[ ]\d\d){{3}}))                      # Spain
    ) (?![.,:/-]?\d(?![\d ./-]{{7}})|\d|[ ]?(?:[$€£¥₹%]|(?:usd|eur|euros?|dollars|miles|points)\b))
    """,
    re.I | re.X,
)


def mask_text(text: str) -> str:
    """Replace each character of the personal data in `text` with `MASK`."""
    if not _PREFILTER.search(text):
        return text
    ascii_text, characters = text.translate(_TO_ASCII), list(text)
    spans = [match.span() for match in _EMAIL.finditer(ascii_text)]
    spans += [match.span(1) for match in _CARD.finditer(ascii_text) if _is_card_number(match[1])]
    phone_matches = _PHONE.finditer(ascii_text)
    spans += [match.span(match.lastgroup) for match in phone_matches if match.lastgroup]
    for start, end in spans:
        characters[start:end] = MASK * (end - start)
    return "".join(characters)


def mask_term(term: str, span: Span | None, masked_text: str) -> str:
    """Mask a term, which may be only a fragment of the personal data in its text."""
    fragment = masked_text[slice(*span)] if span else ""
    return fragment if MASK in fragment else mask_text(term)


def mask_matrix(matrix: TopicPolarityMatrix) -> TopicPolarityMatrix:
    """Return a copy of `matrix` in which every string that a report shows is masked."""
    reviews, columns, mentions = matrix.reviews, matrix.columns, matrix.mentions
    texts = list(map(mask_text, reviews.texts))
    original_terms = mentions["normalized_term"]
    terms = original_terms.map({term: mask_text(term) for term in set(original_terms)}).tolist()
    opinions = mentions["opinions"].tolist()
    rows = zip(mentions["review"], mentions["term"], mentions["span"], strict=True)
    for index, (review, term, span) in enumerate(rows):
        if (text := texts[review]) != reviews.texts[review]:
            opinions[index] = [
                (mask_term(opinion, span, text), span) for opinion, span in opinions[index]
            ]
            term = get_normalized_term(mask_term(term, span, text), [o for o, _ in opinions[index]])
            terms[index] = term if MASK in term else terms[index]
    # A topic or an issue may be named after one of its terms, which may be a masked fragment.
    removed_terms = set(original_terms).difference(terms)

    def mask_name(name: str) -> str:
        return MASK * len(name) if name.lower() in removed_terms else mask_text(name)

    topics = dict(zip(matrix.topics, make_unique(list(map(mask_name, matrix.topics))), strict=True))
    issues = {name: mask_name(name) for name in set(mentions[ISSUE].dropna())}
    return replace(
        matrix,
        reviews=replace(reviews, name=mask_text(reviews.name), texts=texts),
        columns=replace(
            columns,
            breakdowns=list(map(_mask_breakdown, columns.breakdowns)),
            warnings=list(map(mask_text, columns.warnings)),
        ),
        mentions=mentions.assign(
            normalized_term=terms,
            opinions=opinions,
            topic=mentions["topic"].map(topics),
            issue=mentions[ISSUE].map(issues),
        ),
        topics=list(topics.values()),
    )


def _mask_breakdown(breakdown: Breakdown) -> Breakdown:
    prefix = f"{breakdown.column}: "  # The column name distinguishes a product id from a phone.
    labels = [mask_text(prefix + label)[len(prefix) :] for label in breakdown.labels]
    return replace(breakdown, labels=make_unique(labels))


def _is_card_number(candidate: str) -> bool:
    """Return whether the Luhn checksum holds for all digits, or for 16 before a security code."""
    if re.fullmatch(r"[3-6]\d{3}(?:\D\d{4}){3}", candidate):  # A mistyped number is personal too.
        return True
    digits = [int(character) for character in candidate if character.isdecimal()]
    checksums = (
        sum(number[-1::-2]) + sum(sum(divmod(2 * digit, 10)) for digit in number[-2::-2])
        for number in (digits, digits[:16])
    )
    return any(checksum % 10 == 0 for checksum in checksums)
