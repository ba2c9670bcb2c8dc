"""Time absa_hf beside its peers, and each feature through each interface. Prints Markdown."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pyabsa", metavar="PYTHON", help="of an environment that has PyABSA")
parser.add_argument("--small", metavar="RUN", help="a run of recipes/general/general-small.json")
parser.add_argument("--threads", default="1")
parser.add_argument("--texts", type=int, default=256, help="the size of a large input")
parser.add_argument("--only", choices=["peers", "features"])
args = parser.parse_args()
# torch reads this when it is imported.
os.environ |= {"OMP_NUM_THREADS": args.threads, "RAYON_NUM_THREADS": args.threads}

from features import print_features, print_without_encoder  # noqa: E402
from peers import print_peers  # noqa: E402

from absa_hf import load_records  # noqa: E402

with TemporaryDirectory() as directory:
    if args.only != "features":
        print_peers(Path(directory), args.pyabsa, args.small)
    if args.only != "peers":
        sentences = load_records("mams", "test")[: args.texts]
        reviews = load_records("dmaste", "test")[: args.texts // 4]
        print_features("general", sentences, reviews, Path(directory))
        # The encoder's size changes only how long this takes to set up.
        print_without_encoder(args.small or "general", sentences, Path(directory))
