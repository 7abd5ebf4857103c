"""What an architecture or its config says of a block's wiring, where the names of its layers leave that open."""

from typing import Literal, NamedTuple

from tensordoc.analysis.metadata.settings import Settings

# A norm stands before its sublayer, after it and still inside the residual branch, or after the residual sum.
NormPlace = Literal["before", "after", "after_sum"]


class Convention(NamedTuple):
    norms: NormPlace | None = None
    is_parallel: bool | None = False  # attention and the feed-forward network; None where that cannot be told
    cross_attention_first: bool = False
    decoder_adds_positions_late: bool = False  # after the norm of its embeddings
    opens_with_layer_norm: bool = False  # a norm of that name comes before the blocks, and not after them
    spellings: tuple[tuple[str, str], ...] = ()  # its checkpoints' name for a norm, and the usual one


# Each row lists the model types that follow it.
_ROWS = (
    (
        Convention(norms="before"),
        "audioflamingo3_encoder bigbird_pegasus biogpt blenderbot kosmos-2 kosmos-2.5 kosmos_2_text_model "
        "kosmos_2_5_text_model m2m_100 mbart megatron-bert moss_transcribe_diarize_audio musicgen musicgen_decoder "
        "musicgen_melody musicgen_melody_decoder nllb-moe pegasus pegasus_x perceiver pix2struct_text_model "
        "pp_formulanet qwen2_5_omni_audio_encoder qwen2_audio_encoder qwen3_omni_moe_audio_encoder reformer "
        "roberta-prelayernorm seamless_m4t seamless_m4t_v2 speech_to_text table-transformer voxtral_encoder "
        "voxtral_realtime_encoder wav2vec2-bert wav2vec2-conformer whisper xglm xlm-roberta-xl",
    ),
    (
        Convention(norms="after_sum"),
        "albert bart conditional_detr dab-detr data2vec-audio deformable_detr detr fsmt funnel gte "
        "informer jina_embeddings_v3 led marian mpnet mvp nomic_bert openai-gpt plbart prophetnet sew speecht5 "
        "time_series_transformer trocr tvp vits xlnet",
    ),
    (Convention(norms="after_sum", cross_attention_first=True), "mask2former oneformer"),
    (Convention(norms="after_sum", decoder_adds_positions_late=True), "blenderbot-small"),
    (
        Convention(
            spellings=(
                ("attention_layer_norm", "input_layernorm"),
                ("feedforward_layer_norm", "post_attention_layernorm"),
            )
        ),
        "olmo_hybrid",
    ),
    (
        Convention(opens_with_layer_norm=True),
        "sam3 sam3_tracker sam3_tracker_video sam3_video sam3_vision_model sam3_vit_model",
    ),
    (Convention(is_parallel=True), "gpt_neox"),
)
_BY_MODEL_TYPE = {model_type: row for row, model_types in _ROWS for model_type in model_types.split()}
# Settings that are true where the norms come first, and false where they follow the sum.
_NORM_FIRST = ("do_stable_layer_norm", "do_layer_norm_before", "normalize_before", "norm_first", "pre_norm")
# Stacks whose path alone tells an architecture in which only the config decides whether a block is parallel.
_MAY_BE_PARALLEL = ("gpt_neox.",)


def convention_of(settings: Settings, stack_path: str) -> Convention:
    convention = _BY_MODEL_TYPE.get(settings.model_type, Convention())
    flags = [flag for flag in map(settings.config.get, _NORM_FIRST) if isinstance(flag, bool)]
    if flags and not convention.norms:  # BART's configs have such a flag, and its code does not read it.
        convention = convention._replace(norms="before" if flags[0] else "after_sum")
    if (is_parallel := settings.get("use_parallel_residual")) is not None:
        return convention._replace(is_parallel=is_parallel)
    if not settings.model_type and stack_path.startswith(_MAY_BE_PARALLEL):
        return convention._replace(is_parallel=None)
    return convention
