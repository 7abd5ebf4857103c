"""What authors call the modules of a network. Each pattern is for the whole of one module's name, in lower case."""

from typing import NamedTuple


class SenseTower(NamedTuple):
    names: str
    title: str
    source: str  # what goes into it
    projector: str  # the names of its own projector, where a model has several towers


ENCODER, DECODER = "encoder|enc|text_encoder", "decoder|dec|text_decoder"
BACKBONE, TEXT_MODEL = "backbone", "text_model"
NORM = ".*norm.*"
PLAIN_WORDS = "encoder|decoder|backbone|features|transformer|body"  # These can stand as titles.
SENSE_TOWERS = (
    SenseTower(
        r"vision_(?:tower|model|encoder)|visual|vpm|v|image_(?:model|encoder)",
        "Vision tower",
        "Image",
        projector=".*(?:vis|image|mm).*",
    ),
    SenseTower(r"audio_(?:tower|model|encoder)|a", "Audio tower", "Audio", projector=".*audio.*"),
)
TOWERS = "|".join(tower.names for tower in SENSE_TOWERS)
PROJECTORS = (
    r"\w*projector|connector|aligner|resampler|merger|mm|mlp1|embed_(?:vision|audio)|qformer|language_projection"
    r"|(?:visual|vision|audio)_(?:projection|adapter)"
)
NETWORKS = r".*(?:coder|tower|model|tokenizer|projector|refiner|backbone)"
NEVER_SPREAD = f"{ENCODER}|{DECODER}|{TOWERS}|{TEXT_MODEL}|{BACKBONE}|embeddings?|features"

# The two ends of a network.
TOKEN_TYPES = ".*(?:type|segment).*"
PATCHES, CONVOLUTIONS = "patch.*|proj.*", "conv.*"
QUERIES = r"query_(?:position_|refpoint_)?embed\w*"
LANGUAGE_HEAD, WRITES_TOKENS = ".*lm_head", "lm_head|shared"
HOLDER_OF_HEADS = "cls"  # BERT keeps several heads in it.
CLASSIFIERS = r".*class.*|score|fc|last_linear|cls"
READS_THE_POOLER, MAY_SKIP_THE_POOLER, ALWAYS_POOLS = "classifier|score|seq_relationship", "classifier", "pre_.*"
GIVES_A_VECTOR, LAST_CONVOLUTION = ".*projection|attn_pool", "conv_(?:out|post|last)"
NECK_TITLES = {"merger": "Patch merger", "attn_pool": "Attention pooling", "neck": "Neck"}

# Two towers whose vectors are compared, as in CLIP.
CONTRASTS, SIMILARITY_SCALE = "logit_scale|text_projection", "logit_.*"
TEXT_SIDE = f"{TEXT_MODEL}|text_projection"

# A segmenter that is told what to outline, as SAM is.
PROMPT_ENCODER, MASK_DECODER = "prompt_encoder", "mask_decoder"

# The middle of an autoencoder.
LATENT = r"(?:post_)?quant_conv|quantizer|quantize"
QUANTISER, AFTER_THE_LATENT = "quantize.*", "post.*"

# The layers around a denoiser's blocks.
CONDITIONS = "condition_embedder"  # It holds the layers for the time and for the text.
TIME = (
    r"time\w*|t_embedder|t_block|guidance\w*|vector_in|y_embedder|adaln_single|label_emb|(?:add|class)_embedding"
    r"|distilled_guidance_layer|\w+_stream_modulation\w*"
)
POOLED_TEXT = r"vector_in|y_embedder|add_embedding|label_emb"
TEXT_INPUT = (
    r"context_(?:embedder\w*|refiner)|txt_(?:in|norm)|caption_\w+|cap_embedder|text_(?:embedding|embedder|proj)"
    r"|encoder_hid_proj"
)
REFINERS = "(?:context|noise)_refiner"  # blocks that one input passes before it meets the other
INPUT_CONVOLUTION = "conv_in"
NOISY_INPUT = (
    r"(?:all_)?x_embedder|img_in|patch_embed(?:ding)?|pos_embed|proj_in|patchify_proj|conv_in|noise_refiner"
)
PREDICTION = (
    r"proj_out(?:_\d)?|(?:all_)?final_layer|norm_(?:out|final)|head|scale_shift_table|conv_(?:norm_)?out|out"
)
FIRST_STACK = r"(?:double|joint|transformer|joint_transformer|double_stream)_blocks|blocks|layers"
SECOND_STACK = r"single_(?:transformer_|stream_)?blocks"

# A U-Net, and the ControlNet that is its left half.
UNET_FIRST, UNET_LAST = r"inc", r"outc|final(?:_conv)?|conv"  # as segmentation networks name them
UNET_DOWN = r"down(?:s|_blocks)?|input_blocks|(?:down|enc|encoder)_?\d"
UNET_MIDDLE = r"mid(?:dle)?(?:_block)?|bottleneck"
UNET_UP = r"up(?:s|_blocks)?|output_blocks|(?:up|dec|decoder|upconv)_?\d"
UNET_PARTS = "|".join((UNET_FIRST, UNET_DOWN, UNET_MIDDLE, UNET_UP, UNET_LAST))
CONTROL = r"controlnet_cond_embedding|input_hint_block"
ZERO_CONVOLUTIONS = r"controlnet_\w+|zero_convs|middle_block_out"

# Lists that have an item for each stage, and numbered modules that go with the stage of their number.
STAGE_PARTS = r"(?:patch_embed(?:dings)?|pos_embed|transition|downsample_layers|(?:layer_)?norm)\d?"
INNER_LISTS, INNER_BLOCKS = (
    r"blocks?|layers?|resnets|residuals|transformer_blocks",
    r"(?:b|block|denselayer|unit)_?\d+",
)

# The rest are searched for in a layer's name within its block.
OPENING_NORM = r"^(?:pre_ln|ln0)$"  # RWKV keeps the norm of its embeddings in its first block.
READS_PER_LAYER_INPUT = r"(?:per_layer_input_gate|inp_gate)$"
POOLED_TEXT_LAYER = "text_embedder"
ROUTER = r"(?:^|\.)(?:gate|router)\."
# Experts that work in a narrower space have these around them, in this order.
AROUND_EXPERTS = (
    r"pre_expert_proj|fc1_latent_proj",
    "pre_expert_norm",
    "post_expert_norm",
    "post_expert_proj|fc2_latent_proj",
)
