"""The architectures, a row each. A row holds for a GGUF file and for a config alike."""

from typing import NamedTuple

from tensordoc.knowledge import needs
from tensordoc.knowledge.converters import attention, encoders, experts, gemma, recurrent
from tensordoc.knowledge.converters.converter import Converter
from tensordoc.knowledge.design_rules import CacheRule, Programs, WiringRule
from tensordoc.knowledge.needs import Need, Needs


class Architecture(NamedTuple):
    name: str  # for display
    gguf: str  # general.architecture, or "" if llama.cpp has none. Where rows share one, the first speaks for it.
    configs: str = ""  # each model_type, without the _text that a multimodal model adds
    cache: CacheRule = CacheRule()
    runs: Programs = Programs()
    wiring: WiringRule = WiringRule()
    converter: Converter | None = None  # Without one, a conversion to GGUF cannot be verified.
    needs: Needs = Needs()
    norm: str | None = None  # where the name of its config's epsilon misleads
    kin: str = ""  # the GGUF name of an architecture with the same blocks, whose adapters may fit it
    is_irregular: bool = False  # it reads or writes more than its own tokens, so its shapes follow other rules
    blocks_differ: bool = False  # any block may lack any layer, or have no tensors at all
    not_in_first_block: str = ""  # a pattern for the modules that only its later blocks have
    shares_keys_and_values: bool = False  # some blocks use another's, and have none of their own
    loads_as_text_model: bool = False  # AutoModelForCausalLM takes the language model out of its multimodal files
    counts_positions_from_padding: bool = False  # as RoBERTa does, whose 514 rows hold 512 tokens

    @property
    def is_regular(self) -> bool:
        """Only a row that llama.cpp has describes the usual layout."""
        return bool(self.gguf) and not self.cache.is_rough and not self.is_irregular


def _sliding(period: int) -> CacheRule:
    return CacheRule(slides=True, period=period)


_FULL_FIRST = CacheRule(slides=True, period=4, full_first=True)
_BY_FILE = CacheRule(slides=True)
_RECURRENT = CacheRule(recurrent="everywhere")
_HYBRID = CacheRule(recurrent="without_heads")
_INTERVAL = CacheRule(recurrent="between_full")
_NO_CACHE = CacheRule(has_cache=False)
_OWN_DESIGN = CacheRule(slides=True, is_rough=True)
_VALUE_RESIDUAL = r"v_lora|v[012]$"  # RWKV-7 mixes each block's values with those of the first.

# Ollama lacks some of what llama.cpp runs, or has an engine of its own that was not tried on llama.cpp's files.
_EVERYWHERE, _IN_LLAMA_CPP = Programs("generates", ollama=True), Programs("generates")
_AS_EMBEDDER = Programs("embeds")
_PRE_NORM, _POST_NORM = WiringRule(norms="before"), WiringRule(norms="after_sum")
_SEED = Needs((*needs.ONE_NORM.in_blocks, Need("post_attention_norm.weight", "post_attention_layernorm.weight")))
_DBRX = WiringRule(
    stated_norms={
        "norm_attn_norm.norm_1": ("attention", "before"),
        "norm_attn_norm.norm_2": ("network", "before"),
        "attn_output_norm": ("network", "before"),
    },
    sublayers={"norm_attn_norm": "attention"},
)
_GROK = WiringRule(
    stated_norms={"attn_output_norm": ("attention", "after"), "layer_output_norm": ("network", "after")}
)
_JINA = _POST_NORM._replace(
    stated_norms={
        "post_attention_layernorm": ("attention", "after_sum"),
        "post_mlp_layernorm": ("network", "after_sum"),
    }
)
_OLMO_HYBRID = WiringRule(
    spellings={"attention_layer_norm": "input_layernorm", "feedforward_layer_norm": "post_attention_layernorm"}
)

ARCHITECTURES = (
    # These follow the plain formula.
    Architecture("Llama", "llama", "llama", runs=_EVERYWHERE, needs=needs.LLAMA, converter=attention.LLAMA),
    Architecture("Mistral", "llama", "mistral ministral", needs=needs.LIKE_LLAMA, converter=attention.LLAMA),
    Architecture("Mixtral", "llama", "mixtral", needs=needs.LIKE_MIXTRAL, converter=experts.MIXTRAL),
    Architecture(
        "Mistral 3",
        "mistral3",
        "mistral3 ministral3",
        kin="llama",
        runs=_IN_LLAMA_CPP,
        needs=needs.LIKE_LLAMA,
        converter=attention.MISTRAL3,
    ),
    Architecture("Llama Embed", "llama-embed", "llama_bidirec", runs=_AS_EMBEDDER),
    Architecture("Apertus", "apertus", "apertus", runs=_EVERYWHERE, converter=attention.APERTUS),
    Architecture("Arcee", "arcee", "arcee", runs=_EVERYWHERE, needs=needs.UNGATED, converter=attention.ARCEE),
    Architecture("Arctic", "arctic", "arctic", runs=_EVERYWHERE),
    Architecture("Baichuan", "baichuan", "baichuan", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA),
    Architecture("BitNet", "bitnet", "bitnet", runs=_EVERYWHERE),
    Architecture("BLOOM", "bloom", "bloom", runs=_EVERYWHERE, needs=needs.BOTH_NORMS, converter=attention.BLOOM),
    Architecture("Chameleon", "chameleon", "chameleon", runs=_EVERYWHERE),
    Architecture("ChatGLM", "chatglm", "chatglm", runs=_EVERYWHERE, needs=needs.BOTH_NORMS),
    Architecture("CodeShell", "codeshell", "codeshell", runs=_EVERYWHERE),
    Architecture("CogVLM", "cogvlm", "cogvlm", runs=_EVERYWHERE),
    Architecture(
        "Command R", "command-r", "cohere", runs=_EVERYWHERE, needs=needs.ONE_NORM, converter=attention.COHERE
    ),
    Architecture("DBRX", "dbrx", "dbrx", runs=_EVERYWHERE, wiring=_DBRX),
    Architecture("DeciLM", "deci", blocks_differ=True, runs=_EVERYWHERE),
    Architecture("DeepSeek", "deepseek", "deepseek", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA),
    Architecture("DeepSeek-OCR", "deepseek2-ocr", runs=_IN_LLAMA_CPP),
    Architecture("dots.llm1", "dots1", "dots1", runs=_EVERYWHERE, needs=needs.LIKE_QWEN3),
    Architecture("ERNIE 4.5", "ernie4_5", "ernie4_5", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA),
    Architecture("ERNIE 4.5 MoE", "ernie4_5-moe", "ernie4_5_moe", runs=_EVERYWHERE),
    Architecture("EXAONE", "exaone", "exaone", runs=_EVERYWHERE, needs=needs.BOTH_NORMS),
    Architecture(
        "Falcon", "falcon", "falcon RefinedWeb RefinedWebModel", runs=_EVERYWHERE, converter=attention.FALCON
    ),
    Architecture("Gemma", "gemma", "gemma", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA, converter=gemma.GEMMA),
    Architecture("GLM-4", "glm4", "glm4 glm glm4v", runs=_EVERYWHERE, converter=attention.GLM4),
    Architecture(
        "GLM-4 MoE",
        "glm4moe",
        "glm4_moe glm4v_moe solar_open",
        runs=_EVERYWHERE,
        needs=needs.FIRST_NORM,
        converter=experts.GLM4_MOE,
    ),
    Architecture("GPT-2", "gpt2", "gpt2", runs=_EVERYWHERE, needs=needs.BOTH_NORMS, converter=attention.GPT2),
    Architecture("GPT-J", "gptj", "gptj"),
    Architecture(
        "GPT-NeoX",
        "gptneox",
        "gpt_neox",
        runs=_EVERYWHERE,
        wiring=WiringRule(is_parallel=True),
        needs=needs.BOTH_NORMS,
        converter=attention.GPT_NEOX,
    ),
    Architecture(
        "Granite", "granite", "granite", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA, converter=attention.GRANITE
    ),
    Architecture(
        "Granite MoE",
        "granitemoe",
        "granitemoe granitemoeshared",
        runs=_EVERYWHERE,
        needs=needs.LIKE_MIXTRAL,
        converter=experts.GRANITE_MOE,
    ),
    Architecture("Granite Switch", "graniteswitch"),
    Architecture("Grok", "grok", "grok-1", runs=_EVERYWHERE, wiring=_GROK),
    Architecture("GroveMoE", "grovemoe", runs=_EVERYWHERE),
    Architecture("Hunyuan", "hunyuan-dense", "hunyuan_v1_dense", runs=_EVERYWHERE),
    Architecture("Hunyuan MoE", "hunyuan-moe", "hunyuan_v1_moe", runs=_EVERYWHERE),
    Architecture("Hunyuan-VL", "hunyuan_vl", "hunyuan_vl", runs=_IN_LLAMA_CPP),
    Architecture("Hunyuan 3", "hy_v3", "hy_v3"),
    Architecture("InternLM2", "internlm2", "internlm2", runs=_EVERYWHERE, needs=needs.BOTH_NORMS),
    Architecture("InternLM3", "llama", "internlm3", needs=needs.LIKE_LLAMA, converter=attention.LLAMA),
    Architecture("Jais", "jais", "jais", runs=_EVERYWHERE, needs=needs.OWN_WIDTH),
    Architecture("Jais 2", "jais2", "jais2", runs=_IN_LLAMA_CPP),
    Architecture("K2 Horizon", "k2-horizon"),
    Architecture("Ling", "bailingmoe", "bailing_moe", runs=_EVERYWHERE, converter=experts.LING),
    Architecture("Ling 2", "bailingmoe2", runs=_EVERYWHERE),
    Architecture("Maincoder", "maincoder", "maincoder", runs=_IN_LLAMA_CPP),
    Architecture("MiniCPM", "minicpm", "minicpm", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA),
    Architecture("MiniMax-M2", "minimax-m2", "minimax_m2", runs=_EVERYWHERE, needs=needs.BOTH_NORMS),
    Architecture("MPT", "mpt", "mpt", runs=_EVERYWHERE),
    Architecture("Nanbeige", "nanbeige", "nanbeige"),
    Architecture(
        "Nemotron", "nemotron", "nemotron", runs=_EVERYWHERE, needs=needs.UNGATED, converter=attention.NEMOTRON
    ),
    Architecture("OLMo", "olmo", "olmo", runs=_EVERYWHERE, needs=needs.WITHOUT_NORMS, converter=attention.OLMO),
    Architecture("OLMoE", "olmoe", "olmoe", runs=_EVERYWHERE, needs=needs.LIKE_QWEN3, converter=experts.OLMOE),
    Architecture("OpenELM", "openelm", "openelm", runs=_EVERYWHERE, needs=needs.OWN_WIDTH),
    Architecture("Orion", "orion", "orion", runs=_EVERYWHERE),
    Architecture("PaddleOCR-VL", "paddleocr", "paddleocr_vl", runs=_IN_LLAMA_CPP),
    Architecture("Pangu Embedded", "pangu-embedded", "PanguEmbedded", runs=_EVERYWHERE),
    Architecture("Phi", "phi2", "phi phi-msft", runs=_EVERYWHERE, needs=needs.FIRST_NORM, converter=attention.PHI2),
    Architecture("Phi-3", "phi3", "phi3", runs=_EVERYWHERE, needs=needs.UNGATED, converter=attention.PHI3),
    Architecture("Phi MoE", "phimoe", "phimoe", runs=_EVERYWHERE, needs=needs.LIKE_MIXTRAL),
    Architecture("PLaMo", "plamo", "plamo", runs=_EVERYWHERE, converter=attention.PLAMO),
    Architecture("Pocket TTS", "pockettts", is_irregular=True),
    Architecture("Qwen", "qwen", "qwen", runs=_EVERYWHERE, needs=needs.OWN_WIDTH),
    Architecture("Qwen2", "qwen2", "qwen2", runs=_EVERYWHERE, needs=needs.LIKE_QWEN2, converter=attention.RENAMED),
    Architecture(
        "Qwen2 MoE", "qwen2moe", "qwen2_moe", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA, converter=experts.QWEN2_MOE
    ),
    Architecture(
        "Qwen2-VL", "qwen2vl", "qwen2_vl", runs=_EVERYWHERE, needs=needs.LIKE_QWEN2, converter=attention.QWEN2_VL
    ),
    Architecture("Qwen2.5-VL", "qwen2vl", "qwen2_5_vl", needs=needs.LIKE_QWEN2, converter=attention.QWEN2_VL),
    Architecture("Qwen2.5-Omni", "qwen2vl", "qwen2_5_omni"),
    Architecture("Qwen3", "qwen3", "qwen3", runs=_EVERYWHERE, needs=needs.LIKE_QWEN3, converter=attention.QWEN3),
    Architecture(
        "Qwen3 MoE", "qwen3moe", "qwen3_moe", runs=_EVERYWHERE, needs=needs.LIKE_QWEN3, converter=experts.QWEN3_MOE
    ),
    Architecture("Qwen3-TTS", "qwen3tts", is_irregular=True),
    Architecture(
        "Qwen3-VL", "qwen3vl", "qwen3_vl", runs=_IN_LLAMA_CPP, needs=needs.LIKE_QWEN3, converter=attention.QWEN3_VL
    ),
    Architecture(
        "Qwen3-VL MoE",
        "qwen3vlmoe",
        "qwen3_vl_moe",
        runs=_IN_LLAMA_CPP,
        needs=needs.LIKE_QWEN3,
        converter=experts.QWEN3_VL_MOE,
    ),
    Architecture("Qwen3-Omni", "qwen3vlmoe", "qwen3_omni_moe"),
    Architecture("Refact", "refact", "gpt_refact", runs=_EVERYWHERE, needs=needs.OWN_WIDTH),
    Architecture("Seed-OSS", "seed_oss", "seed_oss", runs=_EVERYWHERE, needs=_SEED, converter=attention.RENAMED),
    Architecture(
        "SmolLM3", "smollm3", "smollm3", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA, converter=attention.SMOLLM3
    ),
    Architecture(
        "StableLM",
        "stablelm",
        "stablelm stablelm_epoch",
        runs=_EVERYWHERE,
        needs=needs.ONE_NORM,
        converter=attention.STABLELM,
    ),
    Architecture(
        "StarCoder",
        "starcoder",
        "gpt_bigcode",
        runs=_EVERYWHERE,
        needs=needs.BOTH_NORMS,
        converter=attention.STARCODER,
    ),
    Architecture(
        "StarCoder2",
        "starcoder2",
        "starcoder2",
        runs=_EVERYWHERE,
        needs=needs.UNGATED,
        converter=attention.STARCODER2,
    ),
    Architecture("T5", "t5", "t5 mt5 umt5", norm="RMSNorm", converter=encoders.T5),
    Architecture("T5 encoder", "t5encoder"),
    Architecture("Talkie", "talkie"),
    Architecture("XVERSE", "xverse", "xverse", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA),
    Architecture("EAGLE-3", "eagle3", is_irregular=True),
    # These have latent attention, which the file describes.
    Architecture(
        "DeepSeek-V2 or V3", "deepseek2", runs=_EVERYWHERE, needs=needs.LIKE_LLAMA, converter=experts.DEEPSEEK2
    ),
    Architecture("DeepSeek-V2", "deepseek2", "deepseek_v2", needs=needs.LIKE_LLAMA, converter=experts.DEEPSEEK2),
    Architecture("DeepSeek-V3", "deepseek2", "deepseek_v3", needs=needs.LIKE_LLAMA, converter=experts.DEEPSEEK3),
    Architecture("Kimi K2", "deepseek2", "kimi_k2", needs=needs.LIKE_LLAMA, converter=experts.DEEPSEEK3),
    Architecture("GLM-4 MoE Lite", "deepseek2", "glm4_moe_lite"),
    Architecture("Youtu", "deepseek2", "youtu"),
    Architecture("DeepSeek-V3.2", "deepseek32", "deepseek_v32"),
    Architecture("GLM with sparse attention", "glm-dsa", "glm_moe_dsa", runs=_IN_LLAMA_CPP),
    Architecture("Hunyuan 4", "hy_v4", "hy_v4"),
    Architecture("Mistral 4", "mistral4", "mistral4", runs=_IN_LLAMA_CPP),
    Architecture("MiniCPM3", "minicpm3", "minicpm3", CacheRule(expands_latent=True), runs=_EVERYWHERE),
    Architecture("PLM", "plm", "plm", CacheRule(expands_latent=True), runs=_EVERYWHERE),
    # These have sliding windows.
    Architecture(
        "Gemma 2",
        "gemma2",
        "gemma2",
        CacheRule(slides=True, period=2, window=4096),
        runs=_EVERYWHERE,
        needs=needs.LIKE_GEMMA2,
        converter=gemma.GEMMA2,
    ),
    Architecture(
        "Gemma 3",
        "gemma3",
        "gemma3",
        _sliding(6),
        runs=_EVERYWHERE,
        needs=needs.LIKE_GEMMA3,
        converter=gemma.GEMMA3,
    ),
    Architecture(
        "Gemma 3n",
        "gemma3n",
        "gemma3n",
        CacheRule(slides=True, period=5, cached_layers=20),
        shares_keys_and_values=True,
        runs=_IN_LLAMA_CPP,
        needs=needs.FIRST_NORM,
        converter=gemma.GEMMA3N,
    ),
    Architecture(
        "Gemma 4",
        "gemma4",
        "gemma4 gemma4_unified",
        _sliding(6),
        shares_keys_and_values=True,
        runs=_IN_LLAMA_CPP,
        needs=needs.FIRST_NORM,
        converter=gemma.GEMMA4,
    ),
    Architecture(
        "gpt-oss",
        "gpt-oss",
        "gpt_oss",
        _sliding(2),
        runs=_IN_LLAMA_CPP,
        needs=needs.FIRST_NORM,
        converter=experts.GPT_OSS,
    ),
    Architecture(
        "Llama 4",
        "llama4",
        "llama4",
        CacheRule(slides=True, period=4, window=8192, fixed_window=8192, chunked=True),
        runs=_IN_LLAMA_CPP,
        needs=needs.BOTH_NORMS,
        loads_as_text_model=True,
        converter=experts.LLAMA4,
    ),
    Architecture("AFMoE", "afmoe", "afmoe", _sliding(4), runs=_EVERYWHERE),
    Architecture(
        "Cohere 2",
        "cohere2",
        "cohere2",
        _sliding(4),
        runs=_EVERYWHERE,
        needs=needs.ONE_NORM,
        converter=attention.COHERE2,
    ),
    Architecture("Cohere 2 MoE", "cohere2moe", "cohere2_moe", _FULL_FIRST),
    Architecture(
        "EXAONE 4",
        "exaone4",
        "exaone4",
        CacheRule(slides=True, period=4, window=4096, slides_at_depth=64),
        runs=_EVERYWHERE,
        needs=needs.LIKE_OLMO2,
    ),
    Architecture("EXAONE MoE", "exaone-moe", "exaone_moe", _sliding(4), runs=_IN_LLAMA_CPP),
    Architecture("Laguna", "laguna", "laguna", _FULL_FIRST),
    Architecture("Limite", "limite", "limite", _sliding(4)),
    Architecture("Mellum", "mellum", "mellum", _sliding(4)),
    Architecture("Muse Glimmer", "muse-glimmer", "muse_glimmer", _sliding(4)),
    Architecture(
        "OLMo 2", "olmo2", "olmo2", _sliding(4), runs=_EVERYWHERE, needs=needs.LIKE_OLMO2, converter=attention.OLMO2
    ),
    Architecture("OLMo 3", "olmo2", "olmo3", _sliding(4), needs=needs.LIKE_OLMO2, converter=attention.OLMO2),
    Architecture("PLaMo 3", "plamo3", "plamo3", _sliding(8), runs=_IN_LLAMA_CPP, converter=attention.PLAMO3),
    Architecture("Ricursive", "ricursive", "ricursive", _sliding(5)),
    Architecture(
        "SmallThinker", "smallthinker", "smallthinker", _FULL_FIRST._replace(fixed_window=4096), runs=_EVERYWHERE
    ),
    Architecture("Beam", "beam", "beam", _BY_FILE),
    Architecture("Muse Spark", "muse-spark", "muse_spark", _BY_FILE),
    Architecture("Granite SWA", "granite_swa", "granite_swa granitemoe_swa", _BY_FILE),
    Architecture("Kolibri", "kolibri1", "kolibri1", _BY_FILE),
    Architecture("Maple", "maple", "maple", _BY_FILE),
    Architecture(
        "MiMo-V2", "mimo2", "mimo_v2 mimo_v2_flash", _BY_FILE._replace(sliding_heads_factor=2), runs=_IN_LLAMA_CPP
    ),
    Architecture("Spark 2.5", "spark2_5", "spark2_5", _BY_FILE),
    Architecture("Step 3.5", "step35", "step3p5", _BY_FILE, runs=_IN_LLAMA_CPP),
    # These have recurrent layers.
    Architecture(
        "Mamba",
        "mamba",
        "mamba",
        _RECURRENT,
        norm="RMSNorm",
        runs=_EVERYWHERE,
        needs=needs.FIRST_NORM,
        converter=recurrent.MAMBA,
    ),
    Architecture("Falcon Mamba", "mamba", "falcon_mamba", _RECURRENT, norm="RMSNorm", converter=recurrent.MAMBA),
    Architecture(
        "Mamba-2",
        "mamba2",
        "mamba2",
        _RECURRENT,
        norm="RMSNorm",
        runs=_EVERYWHERE,
        needs=needs.FIRST_NORM,
        converter=recurrent.MAMBA2,
    ),
    Architecture("RWKV-6", "rwkv6", "rwkv6", _RECURRENT, runs=_EVERYWHERE),
    Architecture("RWKV-6 Qwen2", "rwkv6qwen2", "rwkv6qwen2", _RECURRENT, runs=_EVERYWHERE),
    Architecture("RWKV-7", "rwkv7", "rwkv7", _RECURRENT, not_in_first_block=_VALUE_RESIDUAL, runs=_EVERYWHERE),
    Architecture("ARWKV-7", "arwkv7", cache=_RECURRENT, not_in_first_block=_VALUE_RESIDUAL, runs=_EVERYWHERE),
    Architecture(
        "Falcon-H1",
        "falcon-h1",
        "falcon_h1",
        CacheRule(recurrent="beside_attention"),
        runs=_EVERYWHERE,
        converter=recurrent.FALCON_H1,
    ),
    Architecture(
        "Granite hybrid",
        "granitehybrid",
        "granitemoehybrid",
        _HYBRID,
        runs=_EVERYWHERE,
        needs=needs.BOTH_NORMS,
        converter=recurrent.GRANITE_HYBRID,
    ),
    Architecture("Bamba", "granitehybrid", "bamba", _HYBRID, converter=recurrent.BAMBA),
    Architecture("Jamba", "jamba", "jamba", _HYBRID, runs=_EVERYWHERE),
    Architecture("Kimi Linear", "kimi-linear", "kimi_linear", _HYBRID, runs=_IN_LLAMA_CPP),
    Architecture("Kimi K3", "kimi-k3", "kimi_k3", _HYBRID),
    Architecture("Ling 3", "bailingmoe3", "bailing_hybrid", _HYBRID),
    Architecture("LFM2", "lfm2", "lfm2", _HYBRID._replace(slides=True), runs=_EVERYWHERE, needs=needs.LFM2),
    Architecture("LFM2 MoE", "lfm2moe", "lfm2_moe", _HYBRID, runs=_EVERYWHERE, needs=needs.LFM2),
    Architecture("PLaMo 2", "plamo2", "plamo2", _HYBRID, runs=_EVERYWHERE, converter=recurrent.PLAMO2),
    Architecture(
        "Nemotron-H",
        "nemotron_h",
        "nemotron_h",
        CacheRule(recurrent="without_layers"),
        norm="RMSNorm",
        runs=_EVERYWHERE,
        converter=recurrent.NEMOTRON_H,
    ),
    Architecture(
        "Nemotron-H MoE",
        "nemotron_h_moe",
        cache=CacheRule(recurrent="without_layers"),
        runs=_EVERYWHERE,
        converter=recurrent.NEMOTRON_H,
    ),
    Architecture("MiniMax-01", "minimax-01", "minimax", _INTERVAL._replace(interval=8, has_square_state=True)),
    Architecture(
        "Qwen3-Next",
        "qwen3next",
        "qwen3_next",
        _INTERVAL,
        runs=_EVERYWHERE,
        needs=needs.FIRST_NORM,
        converter=recurrent.QWEN3_NEXT,
    ),
    Architecture(
        "Qwen3.5",
        "qwen35",
        "qwen3_5",
        _INTERVAL,
        runs=_IN_LLAMA_CPP,
        needs=needs.FIRST_NORM,
        loads_as_text_model=True,
        converter=recurrent.QWEN35,
    ),
    Architecture(
        "Qwen3.5 MoE",
        "qwen35moe",
        "qwen3_5_moe",
        _INTERVAL,
        runs=_IN_LLAMA_CPP,
        needs=needs.FIRST_NORM,
        loads_as_text_model=True,
        converter=recurrent.QWEN35_MOE,
    ),
    Architecture("Qwen4 experimental", "qwen4exp", "qwen4_exp", _INTERVAL),
    # Encoders, diffusion language models and vocoders have no cache.
    Architecture("BERT", "bert", "bert", _NO_CACHE, runs=_AS_EMBEDDER, converter=encoders.BERT),
    Architecture("DistilBERT", "bert", "distilbert", _NO_CACHE, converter=encoders.BERT),
    Architecture(
        "RoBERTa",
        "bert",
        "roberta xlm-roberta camembert",
        _NO_CACHE,
        counts_positions_from_padding=True,
        converter=encoders.ROBERTA,
    ),
    Architecture("EuroBERT", "eurobert", "eurobert", _NO_CACHE, runs=_AS_EMBEDDER),
    Architecture("Jina BERT v2", "jina-bert-v2", cache=_NO_CACHE, runs=_AS_EMBEDDER),
    Architecture("Jina BERT v3", "jina-bert-v3", "jina_embeddings_v3", _NO_CACHE, runs=_AS_EMBEDDER, wiring=_JINA),
    Architecture(
        "ModernBERT",
        "modern-bert",
        "modernbert",
        _NO_CACHE._replace(period=3, full_first=True),
        not_in_first_block="attn_norm",
        runs=_AS_EMBEDDER,
    ),
    Architecture("NeoBERT", "neo-bert", "neobert", _NO_CACHE, runs=_AS_EMBEDDER),
    Architecture("Nomic BERT", "nomic-bert", "nomic_bert", _NO_CACHE, runs=_AS_EMBEDDER, wiring=_POST_NORM),
    Architecture("Nomic BERT MoE", "nomic-bert-moe", cache=_NO_CACHE, runs=_AS_EMBEDDER),
    Architecture(
        "EmbeddingGemma",
        "gemma-embedding",
        cache=_NO_CACHE._replace(period=6),
        runs=_AS_EMBEDDER,
        needs=needs.LIKE_GEMMA3,
    ),
    Architecture("EmbeddingGemma 2", "gemma-embedding2", "embedding_gemma2", _NO_CACHE._replace(period=6)),
    Architecture("Clef", "clef", cache=_NO_CACHE, is_irregular=True),
    Architecture("Dream", "dream", "Dream", _NO_CACHE),
    Architecture("LLaDA", "llada", "llada", _NO_CACHE),
    Architecture("LLaDA MoE", "llada-moe", cache=_NO_CACHE),
    Architecture("RND1", "rnd1", "rnd1", _NO_CACHE),
    Architecture("Kokoro", "kokoro", cache=_NO_CACHE, is_irregular=True),
    Architecture("Tiny Voca", "tiny-voca", cache=_NO_CACHE, is_irregular=True),
    Architecture("WavTokenizer decoder", "wavtokenizer-dec", cache=_NO_CACHE, is_irregular=True),
    # These have designs of their own.
    # DeciLM's config gives its heads block by block, in a form that is not read.
    Architecture("DeciLM", "deci", "deci nemotron-nas", _OWN_DESIGN, blocks_differ=True),
    Architecture("DeepSeek-V4", "deepseek4", "deepseek_v4", _OWN_DESIGN),
    Architecture("DeepSeek-V4.1", "deepseek41", cache=_OWN_DESIGN),
    Architecture("dots3.note", "dots3note", "dots3_note", _OWN_DESIGN),
    Architecture("Gemma 4 assistant", "gemma4-assistant", cache=_OWN_DESIGN),
    Architecture("GLM-5 Next", "glm5-next", "glm5_next", _OWN_DESIGN._replace(recurrent="without_heads")),
    Architecture("HRM-Text", "hrm_text", "hrm", _OWN_DESIGN),
    Architecture("Inkling 2", "inkling2", "inkling2", _OWN_DESIGN._replace(recurrent="beside_attention")),
    Architecture("ZAYA1", "zaya1", "zaya", _OWN_DESIGN._replace(recurrent="beside_attention")),
    Architecture("Kimi K3.1", "kimi-k31", cache=_OWN_DESIGN._replace(recurrent="without_heads")),
    Architecture("MiniMax-M3", "minimax-m3", "minimax_m3_vl", _OWN_DESIGN),
    Architecture("Mistral Large 4", "mistral-large4", "mistral_large4", _OWN_DESIGN),
    Architecture("Moshi", "moshi", "moshi", CacheRule(is_rough=True), needs=needs.OWN_WIDTH),
    # llama.cpp has none of the rest. Their rows say only what their files do not.
    Architecture("Audio Flamingo 3", "", "audioflamingo3_encoder", wiring=_PRE_NORM),
    Architecture("BigBird-Pegasus", "", "bigbird_pegasus", wiring=_PRE_NORM),
    Architecture("BioGPT", "", "biogpt", wiring=_PRE_NORM),
    Architecture("Blenderbot", "", "blenderbot", wiring=_PRE_NORM),
    Architecture("Kosmos-2", "", "kosmos-2 kosmos_2_text_model", wiring=_PRE_NORM),
    Architecture("Kosmos-2.5", "", "kosmos-2.5 kosmos_2_5_text_model", wiring=_PRE_NORM),
    Architecture("M2M100", "", "m2m_100", wiring=_PRE_NORM),
    Architecture("mBART", "", "mbart", wiring=_PRE_NORM),
    Architecture("Megatron-BERT", "", "megatron-bert", wiring=_PRE_NORM),
    Architecture("MOSS Transcribe", "", "moss_transcribe_diarize_audio", wiring=_PRE_NORM),
    Architecture("MusicGen", "", "musicgen musicgen_decoder", wiring=_PRE_NORM),
    Architecture("MusicGen Melody", "", "musicgen_melody musicgen_melody_decoder", wiring=_PRE_NORM),
    Architecture("NLLB-MoE", "", "nllb-moe", wiring=_PRE_NORM),
    Architecture("Pegasus", "", "pegasus pegasus_x", wiring=_PRE_NORM),
    Architecture("Perceiver", "", "perceiver", wiring=_PRE_NORM),
    Architecture("Pix2Struct", "", "pix2struct_text_model", wiring=_PRE_NORM),
    Architecture("PP-FormulaNet", "", "pp_formulanet", wiring=_PRE_NORM),
    Architecture(
        "Qwen's audio encoder",
        "",
        "qwen2_audio_encoder qwen2_5_omni_audio_encoder qwen3_omni_moe_audio_encoder",
        wiring=_PRE_NORM,
    ),
    Architecture("Reformer", "", "reformer", wiring=_PRE_NORM),
    Architecture("SeamlessM4T", "", "seamless_m4t seamless_m4t_v2", wiring=_PRE_NORM),
    Architecture("Speech2Text", "", "speech_to_text", wiring=_PRE_NORM),
    Architecture("Table Transformer", "", "table-transformer", wiring=_PRE_NORM),
    Architecture("Voxtral's encoder", "", "voxtral_encoder voxtral_realtime_encoder", wiring=_PRE_NORM),
    Architecture("Wav2Vec2 Conformer", "", "wav2vec2-conformer wav2vec2-bert", wiring=_PRE_NORM),
    Architecture("Whisper", "", "whisper", wiring=_PRE_NORM),
    Architecture("XGLM", "", "xglm", wiring=_PRE_NORM),
    Architecture(
        "Pre-norm RoBERTa",
        "",
        "roberta-prelayernorm xlm-roberta-xl",
        wiring=_PRE_NORM,
        counts_positions_from_padding=True,
    ),
    Architecture("ALBERT", "", "albert", wiring=_POST_NORM),
    Architecture("BART", "", "bart plbart mvp", wiring=_POST_NORM),
    Architecture("DETR", "", "detr conditional_detr dab-detr deformable_detr", wiring=_POST_NORM),
    Architecture("data2vec audio", "", "data2vec-audio", wiring=_POST_NORM),
    Architecture("FSMT", "", "fsmt", wiring=_POST_NORM),
    Architecture("Funnel", "", "funnel", wiring=_POST_NORM),
    Architecture("GTE", "", "gte", wiring=_POST_NORM),
    Architecture("Informer", "", "informer", wiring=_POST_NORM),
    Architecture("LED", "", "led", wiring=_POST_NORM),
    Architecture("Marian", "", "marian", wiring=_POST_NORM),
    Architecture("GPT", "", "openai-gpt", wiring=_POST_NORM),
    Architecture("ProphetNet", "", "prophetnet", wiring=_POST_NORM),
    Architecture("SEW", "", "sew", wiring=_POST_NORM),
    Architecture("SpeechT5", "", "speecht5", wiring=_POST_NORM),
    Architecture("Time Series Transformer", "", "time_series_transformer", wiring=_POST_NORM),
    Architecture("TrOCR", "", "trocr", wiring=_POST_NORM),
    Architecture("TVP", "", "tvp", wiring=_POST_NORM),
    Architecture("VITS", "", "vits", wiring=_POST_NORM),
    Architecture("XLNet", "", "xlnet", wiring=_POST_NORM),
    Architecture("MPNet", "", "mpnet", wiring=_POST_NORM, counts_positions_from_padding=True),
    Architecture(
        "Blenderbot Small", "", "blenderbot-small", wiring=_POST_NORM._replace(decoder_adds_positions_late=True)
    ),
    Architecture(
        "Mask2Former", "", "mask2former oneformer", wiring=_POST_NORM._replace(cross_attention_first=True)
    ),
    Architecture("OLMo Hybrid", "", "olmo_hybrid", wiring=_OLMO_HYBRID),
    Architecture("JetMoE", "", "jetmoe", wiring=WiringRule(sublayers={"self_attention": "attention"})),
    Architecture(
        "SAM 3",
        "",
        "sam3 sam3_tracker sam3_tracker_video sam3_video sam3_vision_model sam3_vit_model",
        wiring=WiringRule(opens_with_layer_norm=True),
    ),
    Architecture("data2vec text", "", "data2vec-text", counts_positions_from_padding=True),
    Architecture("ESM", "", "esm", counts_positions_from_padding=True),
    Architecture("I-BERT", "", "ibert", counts_positions_from_padding=True),
    Architecture("LayoutLMv3", "", "layoutlmv3", counts_positions_from_padding=True),
    Architecture("LiLT", "", "lilt", counts_positions_from_padding=True),
    Architecture("Longformer", "", "longformer", counts_positions_from_padding=True),
    Architecture("LUKE", "", "luke", counts_positions_from_padding=True),
    Architecture("MarkupLM", "", "markuplm", counts_positions_from_padding=True),
    Architecture("X-MOD", "", "xmod", counts_positions_from_padding=True),
    Architecture(
        "RoBERTa as a text tower",
        "",
        "altclip_text_model bridgetower_text_model clap_text_model",
        counts_positions_from_padding=True,
    ),
)
_UNKNOWN = Architecture("", "")
_BY_GGUF_NAME = {row.gguf: row for row in reversed(ARCHITECTURES) if row.gguf}
_BY_MODEL_TYPE = {model_type: row for row in ARCHITECTURES for model_type in row.configs.split()}


def architecture_row(model_type: str, is_from_config: bool) -> Architecture:
    """A name that is not in the table gets a row that says nothing."""
    rows = _BY_MODEL_TYPE if is_from_config else _BY_GGUF_NAME
    names = (model_type, model_type.removesuffix("_text")) if is_from_config else (model_type,)
    return next((rows[name] for name in names if name in rows), _UNKNOWN)
