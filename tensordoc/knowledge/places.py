"""Where a module stands in its network, by its name. A name that is not here has no known place."""

from enum import IntEnum, auto


class Place(IntEnum):
    """The places stand in the order in which data reaches them."""

    TOKENS = auto()
    PER_LAYER = auto()  # a second table of tokens, which every block reads
    STEM = auto()  # the first convolutions, or the patch embedding
    CLASS_TOKEN = auto()
    FEATURE_PROJECTION = auto()
    POSITION_CONVOLUTION = auto()
    POSITIONS = auto()
    INPUT_NORM = auto()
    INPUT_PROJECTION = auto()
    BACKBONE = auto()
    BRIDGE = auto()
    DOWN = auto()
    MIDDLE = auto()
    UP = auto()
    BODY = auto()
    LATE_BODY = auto()
    FINAL_NORM = auto()
    NECK = auto()
    POOLER = auto()
    HEAD = auto()
    AFTER_POOLING = auto()  # an embedding model's last layers
    STAGE_PART = auto()  # goes into the box of a stage
    UNKNOWN = auto()


BODIES = (Place.DOWN, Place.MIDDLE, Place.UP, Place.BODY, Place.LATE_BODY)


# The first pattern that is the whole of a name wins, whatever its case.
PLACE_NAMES = (
    (Place.CLASS_TOKEN, r"(?:cls|class|dist|distillation|reg|register|storage)_(?:tokens?|embedding|embd)"),
    (Place.POSITION_CONVOLUTION, r"pos_conv(?:_embed)?"),
    (Place.POSITIONS, r"(?:absolute_)?pos(?:ition(?:s|al)?)?_emb(?:d|ed|edding|eddings)?|embed_positions|wpe"),
    (Place.POSITIONS, r"(?:token_)?type_embed(?:dings?)?|token_types|segment_emb(?:edding)?"),
    (
        Place.STEM,
        r"(?:conv_)?stem|conv_(?:in|pre)|(?:first|initial)_conv(?:olution)?|base_layer|embedder|convolution",
    ),
    (Place.STEM, r"patch_(?:emb(?:d|ed|edder|edding|eddings)|projection)|conv_proj|conv(?:1d|2d)?_?\d\w*|conv"),
    (Place.STEM, r"feature_(?:extractor|encoder)|subsampl\w+"),
    (Place.FEATURE_PROJECTION, r"feature_projection"),
    (Place.INPUT_PROJECTION, r"embedding_hidden_mapping_in|embeddings_project"),
    (Place.BRIDGE, r"input_proj(?:ection)?|encoder_input_proj"),
    (Place.DOWN, r"down(?:s|_blocks|blocks|samples)?|input_blocks"),
    (Place.MIDDLE, r"mid(?:dle)?(?:_block)?"),
    (Place.UP, r"up(?:s|_blocks|blocks|samples)?|output_blocks"),
    (Place.LATE_BODY, r"blocks_token_only|cls_attn_blocks|global_transformer|post_upsample_res_blocks"),
    (
        Place.BODY,
        r"layers?|blocks?|blk|h|(?:dense_)?stages|levels|res_?blocks|network|body|features|transformer_blocks",
    ),
    (Place.BODY, r"(?:layer|stage|level|s|block|denseblock|mixed|cell|res)_?\d{1,4}[a-z]?|albert_layer_groups"),
    (Place.NECK, r"conv_(?:head|out|post|last)|(?:final|last)_conv(?:olution)?|neck|merger|pre_logits|attn_pool"),
    (Place.NECK, r"(?:visual|text)_projection|multi_modal_projector|quant_conv|upsample"),
    (Place.AFTER_POOLING, r"\d_dense|dense_\d"),
    (Place.POOLER, r"pooler|pre_classifier"),
    (
        Place.HEAD,
        r"(?!aux|hc_|\w*(?:point|pos|anchor)\w*_head|enc_)(?:\w+_)?(?:heads?(?:_dist)?|classifier|predictions?)",
    ),
    (Place.HEAD, r"cls|score|fc|output|decoder|embed_out|qa_outputs|last_linear|proj_out|output_projection"),
    (Place.HEAD, r"pred_layer|seq_relationship|vocab_\w+|(?:class|bbox)_(?:embed|predictor)"),
)


INPUT_NORMS = r"\w*emb\w*|input_(?:layer_?)?norm|pre_?(?:layr|layer_?)norm|(?:ln|norm|layernorm)_pre|pre_ln"


FINAL_NORMS = (
    r"(?:final_|post_|out(?:put)?_|fc_|conv_)?(?:layer_?norm|rms_norm|norm|ln)(?:_f|_final|_out|_post|5)?|pooler"
)
