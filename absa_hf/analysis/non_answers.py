"""Detection of survey answers without content, such as "Nothing" or "Did not answer"."""

import re

_NEGATION = (
    r"nothing|none|nil|no|nope|not|(?:do|did|can|could) ?n?['o ]?t|n[/.]?a|nan|null|unsure|idk"
    r"|skip(?:ped)?|unanswered|blank|deleted\]|removed\]|(?:same as|as|see) above"
    r"|nichts|keine|nein|k\.? ?a|rien|aucune?|r\.?a\.?s|nada|ningun[oa]|sin comentarios|nenhum"
    r"|niente|nulla|nessuno|niets|niks|geen|n\.?v\.?t|brak|nic|inget|yok|нет|ничего|无|没有"
    r"|特になし|なし|없음"
)
_BEFORE_NEGATION = (
    r"i|there|there'?s|is|was|are|have|had|do|did|can|could|prefer|rather|absolutely|honestly"
    r"|really|this|user|guest|respondent"
)
# Words that name no aspect, so that "No complaints so far" is a non-answer and "No towels" is not.
_AFTER_NEGATION = (
    r"comments?|answer(?:s|ed)?|respon(?:se|d)|idea|opinion|feedback|suggestions?|remarks?|changes?"
    r"|complaints?|negatives?|positives?|cons|pros|downsides?|dislikes?|improvements?|concerns?"
    r"|applicable|sure|know|say|remember|think of|a thing|a lot|any|anything|much|more|else|really"
    r"|provided|specified|given|needed|available|specific|in particular|at all|so far|yet|that"
    r"|(?:write|leave) a|(?:for )?this (?:review|question)|review(?: text)?|i|can|have|for me"
    r"|at (?:this time|this point|the moment|present)|(?:comes|springs) to mind|thanks|thank you"
    r"|to (?:add|say|answer|report|mention|note|improve|change|dislike|complain about|be honest)"
    r"|angaben?|ahnung|à signaler|à redire|que (?:decir|añadir)|a declarar"
)
_PHRASE = (
    rf"(?!not (?:for me|available))(?:(?:{_BEFORE_NEGATION}) ){{0,3}}"
    rf"(?:{_NEGATION})(?:,? (?:{_AFTER_NEGATION})){{0,6}}"
)
# Up to three such phrases at the start, each of which ends a clause; or a code such as -99.
_PREFIX = re.compile(
    rf"-?\d[\d./]*$|[\s.,;:!?*/_•–—(\[-]*"
    rf"(?:{_PHRASE}(?:\W*$|\s*[.,;!?/]+\s*|\s+[–—-]\s+|\n\n)){{0,3}}",
    re.IGNORECASE,
)


def find_answer_start(text: str) -> int:
    """Return the offset after a leading non-answer, as in "Nothing. The staff were kind"."""
    match = _PREFIX.match(text.replace("’", "'"))
    prefix = match[0] if match else ""
    return len(prefix) if len(prefix) == len(text) or any(map(str.isalpha, prefix)) else 0


def is_non_answer(text: str) -> bool:
    """Return whether no paragraph of `text`, such as a cell of joined columns, has content."""
    return all(find_answer_start(part) == len(part) for part in text.split("\n\n"))
