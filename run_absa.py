"""Train from a recipe: `accelerate launch run_absa.py recipe.json [--key value ...]`."""

import sys

from absa_hf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
