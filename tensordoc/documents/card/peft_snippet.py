"""The lines that load a PEFT adapter, and its base."""

from tensordoc.documents.card.downloads import PLACEHOLDER, Published, UsageStep, introduction, literal
from tensordoc.verdicts.loaders.peft import peft_load_of


def peft_step(file: Published) -> UsageStep | None:
    load = peft_load_of(file.entry.report.checkpoint)
    if load is None:
        return None
    base, loader = file.public_base("base_model_name_or_path"), load.loader
    arguments = [literal(base or PLACEHOLDER)]
    if base and load.revision is not None:
        arguments.append(f"revision={literal(load.revision)}")
    for labels in load.labels:  # The base may have a head of its own, which is replaced.
        arguments += [f"num_labels={labels}", "ignore_mismatched_sizes=True"]
    lines = [
        "from peft import PeftModel",
        f"from transformers import {loader}",
        "",
        f"base = {loader}.from_pretrained({', '.join(arguments)})",
        *(f"base.resize_token_embeddings({tokens})" for tokens in load.vocabularies),
        f"model = PeftModel.from_pretrained(base, {file.loader_arguments()})",
    ]
    return UsageStep(introduction("PEFT", base), "\n".join(lines), "python")
