"""How a model was trained and what its author says of it, from kohya's, OneTrainer's and ModelSpec's metadata."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.embedded_json import as_object, embedded_object, parse_embedded
from tensordoc.facts import Fact, facts
from tensordoc.knowledge.common_tags import is_common_tag
from tensordoc.knowledge.value_types import as_number
from tensordoc.model import Progress
from tensordoc.reading.checkpoint import Checkpoint

# A fact lies under a metadata key, or at a path in OneTrainer's config (`ot:`) or in PEFT's (`peft:`).
_TRAINING = {
    "base_checkpoint": ("ss_sd_model_name", "ot:base_model_name", "peft:base_model_name_or_path", "peft:model"),
    "steps": ("ss_steps", "ss_max_train_steps", "peft:iters"),
    "epochs": ("ss_epoch", "ss_num_epochs", "ot:epochs"),
    "batch_size": ("ss_total_batch_size", "ss_batch_size_per_device", "ot:batch_size", "peft:batch_size"),
    "learning_rate": ("ss_learning_rate", "ot:learning_rate", "peft:learning_rate"),
    "denoiser_learning_rate": ("ss_unet_lr", "ot:unet.learning_rate"),
    "text_encoder_learning_rate": ("ss_text_encoder_lr", "ot:text_encoder.learning_rate"),
    "schedule": ("ss_lr_scheduler", "ot:learning_rate_scheduler"),
    "optimiser": ("ss_optimizer", "ot:optimizer.optimizer", "peft:optimizer"),
    "resolution": ("ss_resolution", "ot:resolution"),
    "training_images": ("ss_num_train_images",),
    "clip_skip": ("ss_clip_skip",),
    "seed": ("ss_seed", "peft:seed"),
    "comment": ("ss_training_comment",),
}
# A run that is set up by a TOML file records these only in ss_datasets, for each dataset.
_BY_DATASET = {"batch_size": ("batch_size_per_device", "batch_size"), "resolution": ("resolution",)}
_ABOUT = {
    "title": ("modelspec.title",),
    "author": ("modelspec.author",),
    "licence": ("modelspec.license",),
    "date": ("modelspec.date",),
    "usage_hint": ("modelspec.usage_hint",),
    "tags": ("modelspec.tags",),
}
_LONGEST_FACT, _LONGEST_DESCRIPTION = 300, 20_000
_MOST_TAGS, _MOST_ROWS, _MOST_VALUES = 20, 30, 6
_LAST_DATE = 2**33
_PICTURE = re.compile(r"data:image/(?:png|jpeg|webp);base64,[A-Za-z0-9+/]+={0,2}")
_LARGEST_PICTURE = 2_000_000


class Dataset(NamedTuple):
    folder: str
    images: int | None
    repeats: int | None
    regularisation: bool


class Bucket(NamedTuple):
    resolution: str
    images: int


class Tag(NamedTuple):
    text: str
    uses: int
    percent: float  # of the most frequent tag's uses


class Training(NamedTuple):
    facts: list[Fact]
    datasets: list[Dataset]
    more_datasets: int
    buckets: list[Bucket]
    more_buckets: int
    trigger_phrase: str
    tags: list[Tag]
    distinct_tags: int

    @property
    def triggers(self) -> list[Tag]:
        """Returns the tags that may be trigger words, the most frequent first."""
        return [tag for tag in self.tags if not is_common_tag(tag.text)]


class About(NamedTuple):
    facts: list[Fact]
    description: str
    thumbnail: str  # a PNG, JPEG or WebP data URI, or ""


def describe_about(checkpoint: Checkpoint) -> About | None:
    description = checkpoint.text("modelspec.description") or checkpoint.text("general.description")
    picture = checkpoint.text("modelspec.thumbnail")
    is_picture = 0 < len(picture) <= _LARGEST_PICTURE and _PICTURE.fullmatch(picture)
    about = About(
        facts(_look_up(checkpoint, _ABOUT)),
        wording.shorten(description, _LONGEST_DESCRIPTION),
        picture if is_picture else "",
    )
    return about if any(about) else None


def describe_training(checkpoint: Checkpoint) -> Training | None:
    dates = {key: _date(checkpoint.text(f"ss_training_{key}_at")) for key in ("started", "finished")}
    configured = _objects(parse_embedded(checkpoint.text("ss_datasets")))
    stated = _look_up(checkpoint, _TRAINING)
    for name, keys in _BY_DATASET.items():
        stated[name] = stated[name] or _of_datasets(configured, keys)
    known = facts({"trainer": _trainer(checkpoint), **stated, **dates})
    datasets = list(_datasets(checkpoint)) or list(_configured_datasets(checkpoint, configured))
    buckets = _buckets([embedded_object(checkpoint.text("ss_bucket_info"))]) or _buckets(
        [dataset.get("bucket_info") for dataset in configured]
    )
    tags = _tags([embedded_object(checkpoint.text("ss_tag_frequency"))]) or _tags(
        [dataset.get("tag_frequency") for dataset in configured]
    )
    top = tags.most_common(_MOST_TAGS)
    training = Training(
        facts=known,
        datasets=datasets[:_MOST_ROWS],
        more_datasets=max(len(datasets) - _MOST_ROWS, 0),
        buckets=buckets[:_MOST_ROWS],
        more_buckets=max(len(buckets) - _MOST_ROWS, 0),
        trigger_phrase=wording.shorten(checkpoint.text("modelspec.trigger_phrase"), _LONGEST_FACT),
        tags=[Tag(wording.shorten(tag, 100), uses, wording.percent_of(uses, top[0][1])) for tag, uses in top],
        distinct_tags=len(tags),
    )
    return training if any(training) else None


def records_triggers(checkpoint: Checkpoint, training: Training | None) -> bool:
    """Trainers also keep them under keys of their own, which only the table of metadata shows."""
    declared = (checkpoint.text(key).strip() for key in checkpoint.values if "trigger" in key.lower())
    return any(declared) or bool(training and training.triggers)


def _look_up(checkpoint: Checkpoint, table: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    documents = {
        "": checkpoint.values,
        "ot": embedded_object(checkpoint.text("ot_config")),
        "peft": checkpoint.adapter_config,
    }

    def text(place: str) -> str:
        document, _, path = place.rpartition(":")
        value: Any = documents[document]
        for key in path.split(".") if document else [path]:
            value = as_object(value).get(key)
        # kohya passes every value through str().
        return str(value) if isinstance(value, str | int | float) and value != "None" else ""

    return {
        name: wording.shorten(next(filter(None, map(text, places)), ""), _LONGEST_FACT)
        for name, places in table.items()
    }


def _of_datasets(datasets: list[dict[str, Any]], keys: tuple[str, ...]) -> str:
    """Lists each different value once, as in `512 x 512 and 1024 x 1024`."""
    texts = []
    for dataset in datasets:
        value = next((dataset[key] for key in keys if key in dataset), None)
        numbers = [_count(number) or 0 for number in (value[:3] if isinstance(value, list) else [value])]
        if numbers and all(numbers):
            texts.append(wording.shape(numbers))
    return wording.some(list(dict.fromkeys(texts)), _MOST_VALUES)


def _trainer(checkpoint: Checkpoint) -> str:
    text = checkpoint.text
    if any(key in checkpoint.values for key in ("ot_branch", "ot_revision", "ot_config")):
        name, details = (
            "OneTrainer",
            [f"{word} {text(f'ot_{word}')}" for word in ("branch", "revision") if text(f"ot_{word}")],
        )
    elif software := embedded_object(text("software")):
        name, details = str(software.get("name", "")), [str(software.get("version", ""))]
    elif text("ss_network_module") or text("ss_session_id"):
        name, details = "kohya sd-scripts or a compatible trainer", [text("ss_network_module")]
    elif "peft_type" in checkpoint.adapter_config:
        name, details = "PEFT", [str(checkpoint.adapter_config.get("peft_version") or "")]
    else:
        return ""
    detail = ", ".join(filter(None, details))
    return wording.shorten(f"{name} ({detail})" if detail else name, _LONGEST_FACT)


def _date(seconds: str) -> str | None:
    moment = as_number(seconds)
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment)) if moment and 0 < moment < _LAST_DATE else None


def _count(value: Any) -> int | None:
    number = as_number(value)
    return int(number) if number is not None and 0 <= number < 2**63 else None


def _dataset(folder: Any, images: Any, repeats: Any, regularisation: bool) -> Dataset:
    return Dataset(wording.shorten(str(folder), 100), _count(images), _count(repeats), regularisation)


def _datasets(checkpoint: Checkpoint) -> Iterator[Dataset]:
    for key in ("ss_dataset_dirs", "ss_reg_dataset_dirs"):
        for folder, details in embedded_object(checkpoint.text(key)).items():
            counts = as_object(details)
            yield _dataset(folder, counts.get("img_count"), counts.get("n_repeats"), "_reg_" in key)


def _configured_datasets(checkpoint: Checkpoint, datasets: list[dict[str, Any]]) -> Iterator[Dataset]:
    for dataset in datasets:
        for subset in _objects(dataset.get("subsets")):
            folder = subset.get("image_dir") or subset.get("class_tokens") or "unnamed"
            yield _dataset(folder, subset.get("img_count"), subset.get("num_repeats"), subset.get("is_reg") is True)
    for concept in _objects(embedded_object(checkpoint.text("ot_config")).get("concepts")):
        yield _dataset(concept.get("path") or concept.get("name") or "unnamed", None, concept.get("repeats"), False)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _buckets(documents: list[Any]) -> list[Bucket]:
    images: Counter[str] = Counter()
    for document in documents:
        for bucket in _objects(list(as_object(as_object(document).get("buckets")).values())):
            sides = bucket.get("resolution")
            if isinstance(sides, list) and (count := _count(bucket.get("count"))):
                images[wording.shape(_count(side) or 0 for side in sides[:3])] += count
    return [Bucket(*item) for item in images.most_common()]


def _tags(documents: list[Any]) -> Counter[str]:
    uses: Counter[str] = Counter()
    for document in documents:
        for folder in as_object(document).values():
            for tag, count in as_object(folder).items():
                if tag.strip() and type(count) is int and 0 < count < 2**63:
                    uses[tag.strip()] += count
    return uses


def saved_at(progress: Progress) -> str:
    """Returns a phrase such as "step 500, with a loss of 1.25"."""
    loss = "" if progress.loss is None else f", with a loss of {wording.number(progress.loss, 4)}"
    return f"step {progress.step:,}{loss}"
