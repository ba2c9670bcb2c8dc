"""The recipe's keys for the model, for training and for the run.

It has no heavy imports, since `--help` lists them.
"""

from dataclasses import dataclass
from typing import Any, Literal

from ..utils.option_fields import create_option


@dataclass
class ModelOptions:
    """The encoder, the input layout and the heads."""

    model_name_or_path: str = create_option(
        "general",
        "a masked-LM encoder or a trained model; by default the general model for the language",
    )
    layout: Literal["span", "inline", "inline-each", "template", "pair"] = create_option(
        "span", "span, inline, inline-each, template or pair"
    )
    template: int | str = create_option(1, "1 to 4, or a text with {sentence}, {aspect} and [MASK]")
    max_length: int | None = create_option(None, "tokens per sequence; by default up to 512", ge=24)
    retrieval: bool = create_option(False, "prepend the most similar training text")
    lsfe_layers: int = create_option(0, "gated convolution layers; 0 disables LSFE", ge=0, le=64)
    lsfe_kernel_size: int = create_option(3, "their kernel size, an odd number", ge=1, le=63)
    layer_mix: bool = create_option(False, "use a learned mix of the encoder's layers")
    extract_aspects: bool | None = create_option(
        None,
        "learn to extract aspects from raw text; by default if the data has opinions or categories",
    )
    topic_head: bool = create_option(
        False, "learn topics by name, from the aspects' topics or else their categories"
    )
    label_words: bool | dict[str, list[str]] = create_option(
        True, "initialize the head from the masked LM; or the words per label"
    )
    label_word_scale: float = create_option(0.7, "the scale of that head's initial logits", gt=0)
    head_dropout: float = create_option(0.1, "dropout before the head", ge=0, lt=1)
    lora_rank: int = create_option(
        0, "train LoRA adapters of this rank; 0 trains every weight", ge=0
    )
    lora_alpha: int | None = create_option(
        None, "their scale times their rank; by default twice the rank", gt=0
    )
    lora_dropout: float = create_option(0.0, "dropout before the adapters", ge=0, lt=1)
    lora_target_modules: list[str] | None = create_option(
        None, "by default every linear layer of the encoder"
    )


@dataclass
class TrainingOptions:
    """The keys added to `TrainingArguments`, and the defaults that differ."""

    fgm_epsilon: float = create_option(
        0.0, "the FGM perturbation's norm per sequence; 0 disables FGM", ge=0
    )
    focal_gamma: float = create_option(0.0, "focal loss's exponent; 0 is cross-entropy", ge=0)
    focal_alpha: Literal["balanced"] | list[float] | None = create_option(
        None, "class weights: 'balanced', or a list in label order"
    )
    head_learning_rate: float | None = create_option(
        None,
        "the rate outside the encoder; by default only span extraction heads are faster",
        gt=0,
    )
    freeze_word_embeddings: bool = create_option(True, "leave them as pretrained, which saves time")
    freeze_encoder: bool | None = create_option(
        None, "train only the heads; by default for under 1,000 texts that label only topics"
    )
    keep_heads: bool = create_option(
        True, "keep the starting model's labels, heads and categories that the data lacks"
    )
    join_share: float = create_option(
        0.0, "the fraction of texts concatenated with another per epoch", ge=0, le=1
    )
    reverse_share: float = create_option(
        0.0, "the fraction of English texts with a flipped opinion per epoch", ge=0, le=1
    )
    averaging_fraction: float = create_option(
        0.0, "end with the mean weights of this last fraction of the steps", ge=0, le=1
    )
    early_stopping_patience: int | None = create_option(
        None, "stop after this many evaluations without improvement", gt=0
    )
    tie_margin: float | None = create_option(
        None,
        "keep the latest checkpoint this near the best score; by default the sampling error",
        ge=0,
    )
    num_train_epochs: float | None = create_option(
        None, "by default 3 to 10, more for less data", gt=0
    )
    per_device_train_batch_size: int = create_option(16, "sequences per batch on each device", gt=0)
    per_device_eval_batch_size: int | None = create_option(None, "by default a token budget", gt=0)
    gradient_accumulation_steps: int = create_option(1, "batches per update", gt=0)
    learning_rate: float | None = create_option(
        None,
        "AdamW's peak rate; by default 3e-5, 5e-5 with opinions, 3e-4 with LoRA, 1e-3 if frozen",
        ge=0,
    )
    warmup_steps: float = create_option(0.1, "steps or, below 1, a fraction of all steps", ge=0)
    weight_decay: float = create_option(0.01, "AdamW's decay", ge=0)
    label_smoothing_factor: float = create_option(0.0, "label smoothing", ge=0, lt=1)
    bf16: bool | None = create_option(None, "by default wherever the hardware runs it natively")
    cuda_graphs: bool = create_option(False, "has no effect; accepted for existing recipes")
    train_sampling_strategy: Literal["group_by_length", "random", "sequential"] = create_option(
        "group_by_length", "group_by_length, random or sequential"
    )
    eval_strategy: Literal["no", "epoch", "steps"] | None = create_option(
        None, "by default each epoch"
    )
    save_strategy: Literal["no", "epoch", "steps"] | None = create_option(None, "as eval_strategy")
    save_steps: float | None = create_option(None, "by default eval_steps", gt=0)
    save_total_limit: int = create_option(
        2, "checkpoints kept, the best and the last among them", ge=2
    )
    load_best_model_at_end: bool = create_option(True, "keep the best checkpoint, not the last")
    metric_for_best_model: str | None = create_option(
        None, "by default accuracy; with an extractor quad_f1, triplet_f1 or end_to_end_f1"
    )
    logging_steps: float = create_option(10, "steps between records of the loss", gt=0)
    seed: int = create_option(
        42, "seeds the head, dropout and the order of batches", ge=0, lt=2**32
    )
    push_to_hub: bool = create_option(False, "upload the finished model")
    hub_model_id: str | None = create_option(None, "the repo; by default output_dir's name")
    hub_private_repo: bool | None = create_option(
        True, "false allows a public repo, new or existing"
    )
    share_training_texts: bool = create_option(False, "consent to upload a retrieval model's texts")


@dataclass
class RunOptions:
    """A run's directory, ensemble, teacher and output."""

    output_dir: str | None = create_option(None, "the directory for the model and its scores")
    ensemble_size: int = create_option(
        1, "train this many models, and save them as one", ge=1, le=32
    )
    ensemble_over: Literal["folds", "seeds"] = create_option(
        "folds", "folds: each member holds out other texts; seeds: all hold out the same"
    )
    refit: bool = create_option(False, "then train again on all texts, the held-out ones too")
    teacher: str | None = create_option(None, "a trained model whose probabilities are distilled")
    teacher_weight: float = create_option(
        0.5, "their weight in a labelled aspect's target", ge=0, le=1
    )
    anchor_weight: float = create_option(
        0.0,
        "with under 300 texts, the weight of the starting model's probabilities in a target",
        ge=0,
        lt=0.5,
    )
    track_test: bool = create_option(
        False, "also log the test scores at each evaluation; they select nothing"
    )
    show_predictions: list[str | dict[str, Any]] | None = create_option(
        None, "records to predict when the run ends"
    )
