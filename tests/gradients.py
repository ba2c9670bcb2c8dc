"""One update by the trainer, and the same update by plain autograd."""

import copy
import os
import sys

import torch
from helpers import LABELS, make_trainer, sample
from torch.nn import functional
from transformers import TrainerCallback, TrainingArguments

from absa_hf.training import trainer_step

PARTS = {"layer_mix": True, "lsfe_layers": 2}
EPSILON, GAMMA, ALPHA = 0.3, 2, [1.0, 2.0, 0.5]
# An odd number of rows with one to three masks each, so no two ranks or batches weigh the same.
ROWS = 11
CHECKPOINTING = next(
    key
    for key in ("activation_checkpointing", "gradient_checkpointing")
    if hasattr(TrainingArguments, key)
)
TASK_SETS = {"polarity": {}, "both": {"extract_aspects": True, "layout": "inline"}}


class GradientRecorder(TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model, **unused):
        self.gradients = {name: p.grad.cpu().clone() for name, p in model.named_parameters()}


def get_records():
    return [record for record in sample() if record["aspects"]][30 : 30 + ROWS]


def create_one_step_trainer(encoder, directory, tasks="polarity", **arguments):
    settings = {"fgm_epsilon": EPSILON, "focal_gamma": GAMMA, "focal_alpha": ALPHA}
    settings |= {"max_steps": 1, "max_grad_norm": 0, "freeze_word_embeddings": False} | arguments
    return make_trainer(encoder, directory, get_records(), PARTS | TASK_SETS[tasks], **settings)


def get_trainer_gradients(trainer):
    recorder = GradientRecorder()
    trainer.add_callback(recorder)
    trainer.train()
    return recorder.gradients


def compute_reference_gradients(trainer):
    """One full batch, with no hook: the embeddings go in as `inputs_embeds`."""
    model = copy.deepcopy(trainer.model).cpu()
    batch = trainer.processing_class(get_records())
    del batch["labels"]
    tags = batch.pop("tags", None)
    is_aspect = batch.aspect_numbers >= 0
    labels = torch.tensor([LABELS.index(a["label"]) for r in get_records() for a in r["aspects"]])
    labels = labels[batch.aspect_numbers[is_aspect]]
    encode = model.backbone.forward

    def compute_loss(step):
        embedded = model.get_input_embeddings().weight[batch.input_ids] + step
        model.backbone.forward = lambda input_ids, **rest: encode(inputs_embeds=embedded, **rest)
        output = model(**batch)
        entropy = functional.cross_entropy(output.logits[is_aspect], labels, reduction="none")
        total = (torch.tensor(ALPHA)[labels] * (1 - (-entropy).exp()) ** GAMMA * entropy).sum()
        if tags is None:
            return total / len(labels)
        # A tagged sentence weighs as much as an aspect.
        rows, columns = (tags >= 0).nonzero().T
        logs = output.tag_logits.log_softmax(-1)[rows, columns, tags[rows, columns]]
        return (total - logs.sum()) / (len(labels) + len(rows.unique()))

    zero = torch.zeros(*batch.input_ids.shape, model.head.in_features, requires_grad=True)
    compute_loss(zero).backward()
    norms = zero.grad.flatten(1).norm(dim=1).view(-1, 1, 1)
    compute_loss(EPSILON * zero.grad / norms).backward()
    return {name: p.grad for name, p in model.named_parameters()}


if __name__ == "__main__":
    encoder, directory = sys.argv[1:]
    # So that the ranks split their batches into different numbers of passes.
    if os.environ["RANK"] == "1":
        trainer_step.CPU_PASS_TOKENS = 1
    for tasks, accumulation in (("polarity", 2), ("both", 4)):
        trainer = create_one_step_trainer(
            encoder,
            directory,
            tasks,
            per_device_train_batch_size=3,
            gradient_accumulation_steps=accumulation,
            learning_rate=0,
            **{CHECKPOINTING: True},
        )
        result = {
            "gradients": get_trainer_gradients(trainer),
            "scores": trainer.evaluate(sample() * 5),
        }
        torch.save(result, f"{directory}/{tasks}-{trainer.args.process_index}.pt")
