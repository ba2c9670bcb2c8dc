from argparse import Namespace

from ...hub.upload import push


def run(args: Namespace) -> None:
    url = push(
        args.model,
        args.repo,
        private=not args.public,
        share_training_texts=args.share_training_texts,
        revision=args.revision,
    )
    print(url)
