"""The flags of predict, serve, export and push."""

from ...data.options import LABEL_KEYS
from .shared import (
    FILES_HELP,
    MODEL_HELP,
    OUTPUT_HELP,
    AddCommand,
    add_batch_size_flag,
    add_dtype_flag,
    add_read_flags,
)
from .topics import TopicsAction


def add_commands(add: AddCommand) -> None:
    predict = add("predict", "extract and classify the aspects in files or a text")
    predict.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    predict.add_argument("data", nargs="*", metavar="FILE", help=FILES_HELP)
    predict.add_argument("--text", help="a single text, instead of a file")
    predict.add_argument(
        "--aspect", action="extend", nargs="+", default=[], help="aspects to classify"
    )
    predict.add_argument(
        "--topics",
        action=TopicsAction,
        nargs="+",
        metavar="NAME",
        help='topics to assign, such as price "delivery: late or lost parcels", or a file of them',
    )
    predict.add_argument(
        "--threshold",
        type=float,
        help="from 0 to 1, by default 0.5; higher extracts fewer aspects and topics, lower more",
    )
    predict.add_argument("--output", default="-", help=OUTPUT_HELP)
    add_dtype_flag(predict)
    add_batch_size_flag(predict)
    add_read_flags(predict, without=LABEL_KEYS)

    serve = add("serve", "serve predictions over HTTP; set ABSA_API_KEY to require a key")
    serve.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    serve.add_argument("--host", default="127.0.0.1", help="default 127.0.0.1, local only")
    serve.add_argument("--port", type=int, default=8000, help="default 8000; 0 picks a free port")
    add_dtype_flag(serve)

    export = add("export", "export a model to ONNX, for predict and evaluate")
    export.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    export.add_argument("--output", required=True, metavar="DIR", help="a new directory")
    export.add_argument("--int8", action="store_true", help="quantize the matrix products")
    export.add_argument("--data", default="sample", help="texts for verification and calibration")

    push = add("push", "upload a model to the Hub")
    push.add_argument("model", metavar="MODEL", help="a model directory")
    push.add_argument("repo", metavar="REPO", help="such as my-org/my-model")
    push.add_argument("--public", action="store_true", help="allow a public repo, new or existing")
    push.add_argument(
        "--share_training_texts",
        action="store_true",
        help="consent to upload the training texts that a retrieval model contains",
    )
    push.add_argument("--revision", help="the branch to commit to")
