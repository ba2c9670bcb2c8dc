import logging
from argparse import Namespace
from pathlib import Path

from ...data.corpus import load_corpora
from ...data.options import ReadOptions
from ...data.sources import open_source
from ...inference.onnx.export import export
from ..display import show

_MAX_VERIFICATION_TEXTS = 500


def run(args: Namespace) -> None:
    # The exporter and the quantizer warn of optional packages and steps.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    logging.getLogger().setLevel(logging.ERROR)
    options = ReadOptions()
    [corpus], _ = load_corpora([open_source(args.data, options)], options, need_labels=False)
    records = corpus.records[:_MAX_VERIFICATION_TEXTS]
    agreement = export(args.model, Path(args.output), records, args.int8)
    show(
        f"{args.output} predicts the source model's label for {agreement['same_label']:.1%} of "
        f"{agreement['aspects']:,} aspects; scores differ by {agreement['largest_score_gap']:.4f} "
        "at most."
    )
    if "same_found_aspects" in agreement:
        show(f"It extracts the same aspects in {agreement['same_found_aspects']:.1%} of the texts.")
    if "same_topics" in agreement:
        show(f"It assigns the same topics in {agreement['same_topics']:.1%} of the texts.")
