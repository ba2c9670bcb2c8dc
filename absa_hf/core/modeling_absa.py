"""An encoder with one head per task, and an ensemble of such models."""

import copy
import inspect
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel, initialization
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import ModelOutput

from .annotation_schema import AnnotationSchema
from .configuration_absa import AbsaConfig
from .errors import AbsaError
from .extraction_tasks import CATEGORIES, LINKS, OPINIONS, ROLES, TERMS
from .layers import LayerMix, LocalFeatureExtractor, gather_tokens
from .low_rank import get_adapted_layers, merge_adapter_weights, share_base_layers
from .publishing import push_component, save_and_push
from .serialization import copy_code, read_model_json, validate_weights
from .strategies import OPTIONAL_TASKS, get_strategy, get_tasks
from .task import Batch, Criterion, Task
from .topic_task import TOPICS, TopicHead

if TYPE_CHECKING:
    # transformers fetches remote code by its imports, and a model that is saved again needs these.
    from .handler import EndpointHandler  # noqa: F401
    from .pipeline_absa import AbsaPipeline  # noqa: F401

_BOOLEAN_MASK_ENCODERS = {"bert", "roberta", "xlm-roberta"}


@dataclass
class AbsaOutput(ModelOutput):
    """The output of `AbsaModel`. Values at padding are undefined, and absent heads give None.

    Args:
        loss: The mean loss, if the batch has labels.
        logits: (batch, aspects, labels) or, in the span layout without `probes`,
            (batch, tokens, labels).
        tag_logits, opinion_tag_logits: (batch, tokens, 3), for outside, begin and continue.
        link_logits: (batch, term tokens, opinion tokens). Token 0 is the implicit term or opinion.
        category_logits: (batch, tokens, categories, 3), as term, as opinion and as evidence.
        topic_vectors: (batch, tokens, width) unit vectors, to compare with the embeddings of
            topic names. Token 0 has the embedding of the whole row.
        hidden_states, attentions: Those of the encoder, if requested.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    tag_logits: Tensor | None = None
    opinion_tag_logits: Tensor | None = None
    link_logits: Tensor | None = None
    category_logits: Tensor | None = None
    topic_vectors: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


def compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return -(targets * logits.log_softmax(-1)).sum(-1)


class AbsaModel(PreTrainedModel):
    """An encoder with a polarity head, and the extraction heads that the config enables.

    Create one with `create_model`, or load one with `from_pretrained`.

    Args:
        config: The model's configuration.
        backbone: A loaded encoder. By default one is built from the config, with random weights.

    Example:
        >>> import absa_hf
        >>> model, processor = absa_hf.create_model("general", ["negative", "neutral", "positive"])
        >>> record = {"text": "Great pizza.", "aspects": [{"term": "pizza", "label": "positive"}]}
        >>> model(**processor(record)).loss.backward()
    """

    config_class = AbsaConfig
    config: AbsaConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True
    # Whether a training batch with the targets of only some heads is an error.
    requires_all_labels = True

    def __init__(self, config: AbsaConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        if backbone is None:
            backbone = AutoModel.from_config(config.encoder_config)
        if getattr(backbone, "pooler", None) is not None:
            backbone.pooler = None  # Parameters without a gradient break DDP.
        width = backbone.config.hidden_size
        self.strategy = get_strategy(config)
        self.backbone = backbone
        self.dropout = nn.Dropout(config.head_dropout)
        self.lsfe = (
            LocalFeatureExtractor(width, config.lsfe_layers, config.lsfe_kernel_size)
            if config.lsfe_layers
            else None
        )
        self.layer_mix = LayerMix(backbone.config.num_hidden_layers) if config.layer_mix else None
        # A masked-LM head has this shape, so the polarity head can be initialized from one.
        self.head_transform = (
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
            if config.head_transform
            else nn.Identity()
        )
        self.head = nn.Linear(width, len(config.labels))
        self.extractor = TERMS.create_head(config) if TERMS.is_enabled(config) else None
        self.opinion_tagger = OPINIONS.create_head(config) if OPINIONS.is_enabled(config) else None
        self.linker = LINKS.create_head(config) if LINKS.is_enabled(config) else None
        self.categorizer = CATEGORIES.create_head(config) if CATEGORIES.is_enabled(config) else None
        self.topic_head = TOPICS.create_head(config) if TOPICS.is_enabled(config) else None
        self.post_init()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Expand `**kwargs` in an overriding `forward`: a stock Trainer drops unnamed columns."""
        super().__init_subclass__(**kwargs)
        signature = inspect.signature(cls.forward)
        *named, last = signature.parameters.values()
        if "forward" in vars(cls) and last.kind is last.VAR_KEYWORD:
            inherited = [
                parameter.replace(kind=last.KEYWORD_ONLY)
                for parameter in list(inspect.signature(AbsaModel.forward).parameters.values())[
                    1:-1
                ]
                if parameter.name not in signature.parameters
            ]
            cls.forward.__signature__ = signature.replace(parameters=[*named, *inherited, last])  # type: ignore[attr-defined]

    @property
    def tasks(self) -> list[Task]:
        return get_tasks(self.config)

    @property
    def accepts_loss_kwargs(self) -> bool:
        # A stock Trainer counts a step's items by `labels`, which omits the other tasks' items.
        return len(self.tasks) == 1

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        mask_positions: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        output_attentions: bool | None = None,
        criterion: Criterion = compute_cross_entropy,
        num_items_in_batch: Tensor | int | None = None,
        *,
        output_hidden_states: bool | None = None,
        probes: Tensor | None = None,
        labels: Tensor | None = None,
        soft_targets: Tensor | None = None,
        tags: Tensor | None = None,
        opinion_tags: Tensor | None = None,
        link_sides: Tensor | None = None,
        links: Tensor | None = None,
        mentioned: Tensor | None = None,
        category_pairs: Tensor | None = None,
        topic_presence: Tensor | None = None,
        topic_ids: Tensor | None = None,
        topic_spans: Tensor | None = None,
        name_id: Tensor | None = None,
        **kwargs: Any,
    ) -> AbsaOutput:
        """Run a batch from the processor. If it has labels, the output has their mean `loss`.

        `mask_positions` or `probes` select where labels are predicted, and the arguments from
        `labels` on are the tasks' targets. Other keys, such as `aspect_numbers`, are ignored.
        """
        if output_attentions is None:
            output_attentions = self.config.output_attentions
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        encoder = self.backbone.config
        has_segments = getattr(encoder, "type_vocab_size", 0) > 1
        # Given a 2D mask, transformers would synchronize with the device to inspect it.
        is_sdpa_training = self.training and encoder._attn_implementation == "sdpa"
        expands_mask = is_sdpa_training and encoder.model_type in _BOOLEAN_MASK_ENCODERS
        encoded = self.backbone(
            input_ids=input_ids,
            attention_mask=attention_mask.bool()[:, None, None] if expands_mask else attention_mask,
            output_hidden_states=bool(output_hidden_states or self.lsfe or self.layer_mix),
            output_attentions=output_attentions,
            **({"token_type_ids": token_type_ids} if has_segments else {}),
        )
        batch = {
            "attention_mask": attention_mask,
            "mask_positions": mask_positions,
            "probes": probes,
            "labels": labels,
            "soft_targets": soft_targets,
            "tags": tags,
            "opinion_tags": opinion_tags,
            "link_sides": link_sides,
            "links": links,
            "mentioned": mentioned,
            "category_pairs": category_pairs,
            "topic_presence": topic_presence,
            "topic_ids": topic_ids,
            "topic_spans": topic_spans,
            "name_id": name_id,
            "name_vectors": self.topic_head and self.topic_head.name_vectors,
        }
        # Each head draws a dropout mask, so their order determines a seeded run's result.
        classify = partial(self._classify, encoded, attention_mask)
        run_head = partial(self._run_head, encoded.last_hidden_state, attention_mask)
        logits = self.strategy.compute_label_logits(classify, batch, partial(run_head, CATEGORIES))
        outputs = {"logits": logits} | {task.output: run_head(task) for task in OPTIONAL_TASKS}
        return AbsaOutput(
            loss=self._compute_loss(outputs, batch, criterion, num_items_in_batch),
            hidden_states=encoded.hidden_states if output_hidden_states else None,
            attentions=encoded.attentions,
            **outputs,
        )

    def count_items(self, batch: Batch) -> Tensor | int:
        """Count what the loss is a mean over: labels, and rows with targets for another head."""
        return sum(task.count_items(batch) for task in self._get_labelled_tasks(batch))

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.get_input_embeddings()

    @torch.no_grad()
    def set_annotation_schema(self, schema: AnnotationSchema) -> None:
        """Add, remove and resize the optional heads for `schema`, keeping trained weights."""
        old_categories, old_head = self.config.annotation_schema.categories, self.categorizer
        self.config.annotation = schema.to_dict()
        if old_categories != schema.categories:
            del self.categorizer
        for task in OPTIONAL_TASKS:
            if not task.is_enabled(self.config):
                setattr(self, task.head, None)
            elif getattr(self, task.head, None) is None:
                head = task.create_head(self.config).apply(self._init_weights)
                setattr(self, task.head, head.to(self.device, self.dtype).train(self.training))
        if old_head is None or self.categorizer is None:
            return
        for old, new in zip(old_head.parameters(), self.categorizer.parameters(), strict=True):
            for name, rows in zip(old_categories, old.split(len(ROLES)), strict=True):
                for category_id in schema.get_category_ids([name]) - {None}:
                    new.unflatten(0, (-1, len(ROLES)))[category_id] = rows

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load a model as the class that saved it. Mismatched weights raise `AbsaError`."""
        name = pretrained_model_name_or_path
        saved = read_model_json(name, "config.json", kwargs, ("encoder_config",))
        class_name = (saved.get("architectures") or [cls.__name__])[0]
        if class_name != cls.__name__:
            saved_class = _find_model_class(cls, class_name, name)
            model = saved_class.from_pretrained(name, *args, **kwargs)
            return model if issubclass(saved_class, cls) else cls._from_parent(model)
        if kwargs.get("ignore_mismatched_sizes"):
            return super().from_pretrained(name, *args, **kwargs)
        overrides: dict[str, Any] = {"output_loading_info": True, "ignore_mismatched_sizes": True}
        loaded: Any = super().from_pretrained(name, *args, **kwargs | overrides)
        model, report = loaded
        validate_weights(name, report, model.backbone)
        model.is_loaded_by_pipeline = "_from_pipeline" in kwargs
        return loaded if kwargs.get("output_loading_info") else model

    def save_pretrained(  # type: ignore[override]
        self,
        save_directory: str | os.PathLike,
        is_main_process: bool = True,
        state_dict: dict[str, Tensor] | None = None,
        push_to_hub: bool = False,
        *,
        merge_adapters: bool = True,
        **kwargs: Any,
    ) -> None:
        """Save the weights, the config, and the code that runs them without absa_hf."""
        kwargs |= {"is_main_process": is_main_process, "state_dict": state_dict}
        if push_to_hub:
            if not merge_adapters:
                raise AbsaError("push_to_hub=True needs merge_adapters=True for a loadable model")
            return save_and_push(self, save_directory, **kwargs)
        if merge_adapters and get_adapted_layers(self):
            kwargs["state_dict"] = merge_adapter_weights(self, state_dict or self.state_dict())
        # The "original format" renames weights, which Trainer then skips when it reloads them.
        kwargs["save_original_format"] = False
        super().save_pretrained(save_directory, **kwargs)
        copy_code(save_directory)

    push_to_hub = push_component

    def _classify(self, encoded: BaseModelOutput, mask: Tensor, positions: Tensor | None) -> Tensor:
        """Return the label logits at (batch, masks) `positions`, or at every token."""
        hidden_states: Any = encoded.hidden_states
        layers: list[Any] = [encoded.last_hidden_state]
        if self.layer_mix is not None:
            layers[:0] = hidden_states[1:-1]
        if positions is not None:
            layers = [gather_tokens(layer, positions) for layer in layers]
        features = layers[0] if self.layer_mix is None else self.layer_mix(layers)
        if self.lsfe is not None:
            features = features + self.lsfe(hidden_states[0], mask, positions)
        return self.head(self.dropout(self.head_transform(features)))

    def _run_head(self, states: Tensor, mask: Tensor, task: Task) -> Tensor | None:
        if (head := getattr(self, task.head)) is None:
            return None
        if task is TOPICS:  # Dropout would lower every cosine in training.
            return head(states, mask)
        logits = head(self.dropout(states))
        return logits.unflatten(-1, (-1, len(ROLES))) if task is CATEGORIES else logits

    def _compute_loss(
        self, outputs: Batch, batch: Batch, criterion: Criterion, item_count: Tensor | int | None
    ) -> Tensor | None:
        if not (tasks := self._get_labelled_tasks(batch)):
            return None
        missing = [task.target for task in self.tasks if task not in tasks]
        if missing and self.training and self.requires_all_labels:
            raise AbsaError(
                f"the training batch lacks the targets {missing}. A stock Trainer removes them "
                "for label smoothing or compute_loss_func; use AbsaTrainer"
            )
        total = sum(task.compute_loss(outputs[task.output], batch, criterion) for task in tasks)
        item_count = self.count_items(batch) if item_count is None else item_count
        return total / torch.as_tensor(item_count).clamp(min=1)

    def _get_labelled_tasks(self, batch: Batch) -> list[Task]:
        return [task for task in self.tasks if batch.get(task.target) is not None]

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, LayerMix):
            initialization.copy_(module.logits, module.get_initial_logits())
        elif isinstance(module, TopicHead):
            initialization.zeros_(module.name_vectors)
        elif isinstance(module, nn.Linear | nn.Conv1d):
            if module is self.head:
                initialization.xavier_uniform_(module.weight)
            else:
                initialization.normal_(module.weight, std=0.02)
            if module.bias is not None:
                initialization.zeros_(module.bias)
        else:
            super()._init_weights(module)

    @classmethod
    def _from_parent(cls, parent: "AbsaModel") -> Self:
        """Build a subclass with the weights of `parent`. New modules keep their initial ones."""
        model = cls(parent.config, parent.backbone).to(parent.dtype).eval()
        shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
        weights = {k: t for k, t in parent.state_dict().items() if shapes.get(k) == t.shape}
        model.load_state_dict(weights, strict=False)
        return model


def _find_model_class(model_class: type[AbsaModel], name: str, source: str) -> type[AbsaModel]:
    """Return the ancestor of `model_class`, or else its newest descendant, that has `name`."""
    descendants = model_class.__subclasses__()
    for descendant in descendants:
        descendants += descendant.__subclasses__()
    for candidate in (*model_class.__mro__, *reversed(descendants)):
        if candidate.__name__ == name and issubclass(candidate, AbsaModel):
            return candidate
    raise AbsaError(f"{source} was saved by the class {name}; import that in Python, then load it")


class AbsaEnsemble(AbsaModel):
    """Models of one configuration whose outputs are averaged. The first member is `self`."""

    def __init__(self, config: AbsaConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config, backbone)
        members = [AbsaModel(copy.deepcopy(config)) for _ in range(config.ensemble_size - 1)]
        for member in members if config.ensemble_rank else ():
            share_base_layers(member.backbone, self.backbone, config.ensemble_rank)
        self.others = nn.ModuleList(members)

    @classmethod
    def from_members(cls, first: AbsaModel, others: Iterable[AbsaModel], size: int) -> Self:
        """Combine `size` models. `others` may be lazy, so that only one is loaded at a time."""
        first.config.ensemble_size, first.config.ensemble_rank = size, 0
        ensemble = cls._from_parent(first)
        for member, source in zip(ensemble.others, others, strict=True):
            member.load_state_dict(source.state_dict())
        return ensemble

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **kwargs: Any) -> AbsaOutput:  # type: ignore[override]
        members = (super().forward, *self.others)
        outputs = [member(input_ids, attention_mask, **kwargs) for member in members]
        return AbsaOutput(**{key: _average([item[key] for item in outputs]) for key in outputs[0]})


def _average(values: list[Any]) -> Any:
    if isinstance(values[0], tuple):
        return tuple(_average(list(layer)) for layer in zip(*values, strict=True))
    return torch.stack(values).mean(0)
