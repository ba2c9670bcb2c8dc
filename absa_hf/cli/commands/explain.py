from argparse import Namespace

import numpy as np
from rich.text import Text

from ...analysis.pages.explanation import compute_shading, explain_text
from ...inference.explanation import Explanation
from ...utils.formatting import to_printable
from ..display import show, show_aspect

_PURPLE, _ORANGE, _WHITE = np.array([(150, 120, 225), (240, 160, 60), (255, 255, 255)])
_MAX_TOP_WORDS, _MIN_INTENSITY = 3, 0.1


def run(args: Namespace) -> None:
    retrieved_text = ""
    for explanation in explain_text(args.model, args.text, args.aspect, args.output):
        if explanation.retrieved.text not in ("", retrieved_text):
            retrieved_text = explanation.retrieved.text
            show("Retrieved:", to_printable(retrieved_text))
        show_aspect(explanation.aspect)
        if explanation.words.words:
            show("    depends on:", _format_shading(explanation, "occlusion"))
            show("    attention: ", _format_shading(explanation, "attention"))
            show("    strongest: ", _format_top_words(explanation))


def _format_top_words(explanation: Explanation) -> str:
    parts = explanation.retrieved, explanation.words
    scores = [pair for part in parts for pair in zip(part.occlusion, part.word_texts, strict=True)]
    top_words = sorted(scores, reverse=True)[:_MAX_TOP_WORDS]
    return ", ".join(f"{to_printable(word)} {score:.2f}" for score, word in top_words if score > 0)


def _format_shading(explanation: Explanation, method: str) -> Text:
    line = Text()
    for text, _, intensity in compute_shading(explanation, method)[1]:
        tint = _PURPLE if intensity > 0 else _ORANGE
        red, green, blue = (_WHITE + abs(intensity) * (tint - _WHITE)).astype(int)
        style = f"black on rgb({red},{green},{blue})" if abs(intensity) > _MIN_INTENSITY else ""
        line.append(to_printable(text), style)
    return line
