"""The architectures that llama.cpp runs, a row each."""

from typing import NamedTuple

from tensordoc.knowledge.design_rules import CacheRule


class Conversion(NamedTuple):
    """What llama.cpp's converter changes on purpose."""

    names: str  # a pattern for the GGUF names of the tensors
    action: str  # follows "The converter"


class Architecture(NamedTuple):
    name: str  # for display
    gguf: str  # general.architecture; where rows share one, the first speaks for GGUF files
    configs: str = ""  # each model_type, without the _text that a multimodal model adds
    cache: CacheRule = CacheRule()
    conversion: Conversion | None = None
    norm: str | None = None  # where the name of its config's epsilon misleads
    kin: str = ""  # the GGUF name of an architecture with the same blocks, whose adapters may fit it
    is_irregular: bool = False  # it reads or writes more than its own tokens, so its shapes follow other rules
    blocks_differ: bool = False  # any block may lack any layer, or have no tensors at all
    not_in_first_block: str = ""  # a pattern for the modules that only its later blocks have
    shares_keys_and_values: bool = False  # some blocks use another's, and have none of their own


def _sliding(period: int) -> CacheRule:
    return CacheRule(slides=True, period=period)


_FULL_FIRST = CacheRule(slides=True, period=4, full_first=True)
_BY_FILE = CacheRule(slides=True)
_RECURRENT = CacheRule(recurrent="everywhere")
_HYBRID = CacheRule(recurrent="without_heads")
_INTERVAL = CacheRule(recurrent="between_full")
_NO_CACHE = CacheRule(has_cache=False)
_OWN_DESIGN = CacheRule(slides=True, is_rough=True)

_PERMUTES = Conversion(r"\.attn_[qk]\.", "permutes the query and key rows, to interleave the rotary halves")
_ADDS_ONE = Conversion(r"norm\.weight$", "adds 1 to the normalization weights")
_TRANSPOSES = Conversion(r"\.(?:attn_qkv|attn_output|ffn_up|ffn_down)\.weight$", "transposes GPT-2's matrices")
_REORDERS = Conversion(r"\.attn_qkv\.", "reorders the query, key and value rows")
_NEGATES_DECAY = Conversion(r"\.ssm_a$", "stores the state-space decay as the negated exponential of its logarithm")

_VALUE_RESIDUAL = r"v_lora|v[012]$"  # RWKV-7 mixes each block's values with those of the first.

ARCHITECTURES = (
    # The plain formula.
    Architecture("Llama", "llama", "llama", conversion=_PERMUTES),
    Architecture("Mistral", "llama", "mistral ministral", conversion=_PERMUTES),
    Architecture("Mixtral", "llama", "mixtral", conversion=_PERMUTES),
    Architecture("Mistral 3", "mistral3", "mistral3 ministral3", conversion=_PERMUTES, kin="llama"),
    Architecture("Llama Embed", "llama-embed", "llama_bidirec"),
    Architecture("Apertus", "apertus", "apertus"),
    Architecture("Arcee", "arcee", "arcee"),
    Architecture("Arctic", "arctic", "arctic", conversion=_PERMUTES),
    Architecture("Baichuan", "baichuan", "baichuan", conversion=_PERMUTES),
    Architecture("BitNet", "bitnet", "bitnet"),
    Architecture("BLOOM", "bloom", "bloom", conversion=_REORDERS),
    Architecture("Chameleon", "chameleon", "chameleon", conversion=_PERMUTES),
    Architecture("ChatGLM", "chatglm", "chatglm"),
    Architecture("CodeShell", "codeshell", "codeshell"),
    Architecture("CogVLM", "cogvlm", "cogvlm"),
    Architecture("Command R", "command-r", "cohere"),
    Architecture("DBRX", "dbrx", "dbrx"),
    Architecture("DeciLM", "deci", conversion=_PERMUTES, blocks_differ=True),
    Architecture("DeepSeek", "deepseek", "deepseek", conversion=_PERMUTES),
    Architecture("DeepSeek-OCR", "deepseek2-ocr"),
    Architecture("dots.llm1", "dots1", "dots1"),
    Architecture("ERNIE 4.5", "ernie4_5", "ernie4_5"),
    Architecture("ERNIE 4.5 MoE", "ernie4_5-moe", "ernie4_5_moe"),
    Architecture("EXAONE", "exaone", "exaone"),
    Architecture("Falcon", "falcon", "falcon RefinedWeb RefinedWebModel", conversion=_REORDERS),
    Architecture("Gemma", "gemma", "gemma", conversion=_ADDS_ONE),
    Architecture("GLM-4", "glm4", "glm4 glm glm4v"),
    Architecture("GLM-4 MoE", "glm4moe", "glm4_moe glm4v_moe solar_open"),
    Architecture("GPT-2", "gpt2", "gpt2", conversion=_TRANSPOSES),
    Architecture("GPT-J", "gptj", "gptj"),
    Architecture("GPT-NeoX", "gptneox", "gpt_neox", conversion=_REORDERS),
    Architecture("Granite", "granite", "granite", conversion=_PERMUTES),
    Architecture("Granite MoE", "granitemoe", "granitemoe granitemoeshared", conversion=_PERMUTES),
    Architecture("Granite Switch", "graniteswitch"),
    Architecture("Grok", "grok", "grok-1"),
    Architecture("GroveMoE", "grovemoe"),
    Architecture("Hunyuan", "hunyuan-dense", "hunyuan_v1_dense"),
    Architecture("Hunyuan MoE", "hunyuan-moe", "hunyuan_v1_moe"),
    Architecture("Hunyuan-VL", "hunyuan_vl", "hunyuan_vl"),
    Architecture("Hunyuan 3", "hy_v3", "hy_v3"),
    Architecture("InternLM2", "internlm2", "internlm2", conversion=_PERMUTES),
    Architecture("InternLM3", "llama", "internlm3", conversion=_PERMUTES),
    Architecture("Jais", "jais", "jais"),
    Architecture("Jais 2", "jais2", "jais2"),
    Architecture("K2 Horizon", "k2-horizon"),
    Architecture("Ling", "bailingmoe", "bailing_moe"),
    Architecture("Ling 2", "bailingmoe2"),
    Architecture("Maincoder", "maincoder", "maincoder"),
    Architecture("MiniCPM", "minicpm", "minicpm", conversion=_PERMUTES),
    Architecture("MiniMax-M2", "minimax-m2", "minimax_m2"),
    Architecture("MPT", "mpt", "mpt"),
    Architecture("Nanbeige", "nanbeige", "nanbeige"),
    Architecture("Nemotron", "nemotron", "nemotron", conversion=_ADDS_ONE),
    Architecture("OLMo", "olmo", "olmo", conversion=_PERMUTES),
    Architecture("OLMoE", "olmoe", "olmoe"),
    Architecture("OpenELM", "openelm", "openelm"),
    Architecture("Orion", "orion", "orion"),
    Architecture("PaddleOCR-VL", "paddleocr", "paddleocr_vl"),
    Architecture("Pangu Embedded", "pangu-embedded", "PanguEmbedded"),
    Architecture("Phi", "phi2", "phi phi-msft"),
    Architecture("Phi-3", "phi3", "phi3"),
    Architecture("Phi MoE", "phimoe", "phimoe"),
    Architecture("PLaMo", "plamo", "plamo"),
    Architecture("Pocket TTS", "pockettts", is_irregular=True),
    Architecture("Qwen", "qwen", "qwen"),
    Architecture("Qwen2", "qwen2", "qwen2"),
    Architecture("Qwen2 MoE", "qwen2moe", "qwen2_moe"),
    Architecture("Qwen2-VL", "qwen2vl", "qwen2_vl"),
    Architecture("Qwen2.5-VL", "qwen2vl", "qwen2_5_vl"),
    Architecture("Qwen2.5-Omni", "qwen2vl", "qwen2_5_omni"),
    Architecture("Qwen3", "qwen3", "qwen3"),
    Architecture("Qwen3 MoE", "qwen3moe", "qwen3_moe"),
    Architecture("Qwen3-TTS", "qwen3tts", is_irregular=True),
    Architecture("Qwen3-VL", "qwen3vl", "qwen3_vl"),
    Architecture("Qwen3-VL MoE", "qwen3vlmoe", "qwen3_vl_moe"),
    Architecture("Qwen3-Omni", "qwen3vlmoe", "qwen3_omni_moe"),
    Architecture("Refact", "refact", "gpt_refact"),
    Architecture("Seed-OSS", "seed_oss", "seed_oss"),
    Architecture("SmolLM3", "smollm3", "smollm3", conversion=_PERMUTES),
    Architecture("StableLM", "stablelm", "stablelm stablelm_epoch"),
    Architecture("StarCoder", "starcoder", "gpt_bigcode"),
    Architecture("StarCoder2", "starcoder2", "starcoder2"),
    Architecture("T5", "t5", "t5 mt5 umt5", norm="RMSNorm"),
    Architecture("T5 encoder", "t5encoder"),
    Architecture("Talkie", "talkie"),
    Architecture("XVERSE", "xverse", "xverse", conversion=_PERMUTES),
    Architecture("EAGLE-3", "eagle3", is_irregular=True),
    # Latent attention, which the file describes.
    Architecture("DeepSeek-V2 or V3", "deepseek2"),
    Architecture("DeepSeek-V2", "deepseek2", "deepseek_v2"),
    Architecture("DeepSeek-V3", "deepseek2", "deepseek_v3"),
    Architecture("Kimi K2", "deepseek2", "kimi_k2"),
    Architecture("GLM-4 MoE Lite", "deepseek2", "glm4_moe_lite"),
    Architecture("Youtu", "deepseek2", "youtu"),
    Architecture("DeepSeek-V3.2", "deepseek32", "deepseek_v32"),
    Architecture("GLM with sparse attention", "glm-dsa", "glm_moe_dsa"),
    Architecture("Hunyuan 4", "hy_v4", "hy_v4"),
    Architecture("Mistral 4", "mistral4", "mistral4"),
    Architecture("MiniCPM3", "minicpm3", "minicpm3", CacheRule(expands_latent=True)),
    Architecture("PLM", "plm", "plm", CacheRule(expands_latent=True)),
    # Sliding windows.
    Architecture(
        "Gemma 2", "gemma2", "gemma2", CacheRule(slides=True, period=2, window=4096), conversion=_ADDS_ONE
    ),
    Architecture("Gemma 3", "gemma3", "gemma3", _sliding(6), conversion=_ADDS_ONE),
    Architecture(
        "Gemma 3n",
        "gemma3n",
        "gemma3n",
        CacheRule(slides=True, period=5, cached_layers=20),
        shares_keys_and_values=True,
    ),
    Architecture("Gemma 4", "gemma4", "gemma4 gemma4_unified", _sliding(6), shares_keys_and_values=True),
    Architecture("gpt-oss", "gpt-oss", "gpt_oss", _sliding(2)),
    Architecture(
        "Llama 4",
        "llama4",
        "llama4",
        CacheRule(slides=True, period=4, window=8192, fixed_window=8192, chunked=True),
    ),
    Architecture("AFMoE", "afmoe", "afmoe", _sliding(4)),
    Architecture("Cohere 2", "cohere2", "cohere2", _sliding(4)),
    Architecture("Cohere 2 MoE", "cohere2moe", "cohere2_moe", _FULL_FIRST),
    Architecture(
        "EXAONE 4", "exaone4", "exaone4", CacheRule(slides=True, period=4, window=4096, slides_at_depth=64)
    ),
    Architecture("EXAONE MoE", "exaone-moe", "exaone_moe", _sliding(4)),
    Architecture("Laguna", "laguna", "laguna", _FULL_FIRST),
    Architecture("Limite", "limite", "limite", _sliding(4)),
    Architecture("Mellum", "mellum", "mellum", _sliding(4)),
    Architecture("Muse Glimmer", "muse-glimmer", "muse_glimmer", _sliding(4)),
    Architecture("OLMo 2", "olmo2", "olmo2", _sliding(4)),
    Architecture("OLMo 3", "olmo2", "olmo3", _sliding(4)),
    Architecture("PLaMo 3", "plamo3", "plamo3", _sliding(8)),
    Architecture("Ricursive", "ricursive", "ricursive", _sliding(5)),
    Architecture("SmallThinker", "smallthinker", "smallthinker", _FULL_FIRST._replace(fixed_window=4096)),
    Architecture("Beam", "beam", "beam", _BY_FILE),
    Architecture("Muse Spark", "muse-spark", "muse_spark", _BY_FILE),
    Architecture("Granite SWA", "granite_swa", "granite_swa granitemoe_swa", _BY_FILE),
    Architecture("Kolibri", "kolibri1", "kolibri1", _BY_FILE),
    Architecture("Maple", "maple", "maple", _BY_FILE),
    Architecture("MiMo-V2", "mimo2", "mimo_v2 mimo_v2_flash", _BY_FILE),
    Architecture("Spark 2.5", "spark2_5", "spark2_5", _BY_FILE),
    Architecture("Step 3.5", "step35", "step3p5", _BY_FILE),
    # Recurrent layers.
    Architecture("Mamba", "mamba", "mamba", _RECURRENT, norm="RMSNorm"),
    Architecture("Falcon Mamba", "mamba", "falcon_mamba", _RECURRENT, norm="RMSNorm"),
    Architecture("Mamba-2", "mamba2", "mamba2", _RECURRENT, norm="RMSNorm"),
    Architecture("RWKV-6", "rwkv6", "rwkv6", _RECURRENT),
    Architecture("RWKV-6 Qwen2", "rwkv6qwen2", "rwkv6qwen2", _RECURRENT),
    Architecture("RWKV-7", "rwkv7", "rwkv7", _RECURRENT, not_in_first_block=_VALUE_RESIDUAL),
    Architecture("ARWKV-7", "arwkv7", cache=_RECURRENT, not_in_first_block=_VALUE_RESIDUAL),
    Architecture("Falcon-H1", "falcon-h1", "falcon_h1", CacheRule(recurrent="beside_attention")),
    Architecture("Granite hybrid", "granitehybrid", "granitemoehybrid", _HYBRID),
    Architecture("Bamba", "granitehybrid", "bamba", _HYBRID),
    Architecture("Jamba", "jamba", "jamba", _HYBRID),
    Architecture("Kimi Linear", "kimi-linear", "kimi_linear", _HYBRID),
    Architecture("Kimi K3", "kimi-k3", "kimi_k3", _HYBRID),
    Architecture("Ling 3", "bailingmoe3", "bailing_hybrid", _HYBRID),
    Architecture("LFM2", "lfm2", "lfm2", _HYBRID._replace(slides=True)),
    Architecture("LFM2 MoE", "lfm2moe", "lfm2_moe", _HYBRID),
    Architecture("PLaMo 2", "plamo2", "plamo2", _HYBRID),
    Architecture("Nemotron-H", "nemotron_h", "nemotron_h", CacheRule(recurrent="without_layers"), norm="RMSNorm"),
    Architecture("Nemotron-H MoE", "nemotron_h_moe", cache=CacheRule(recurrent="without_layers")),
    Architecture("MiniMax-01", "minimax-01", "minimax", _INTERVAL._replace(interval=8, has_square_state=True)),
    Architecture("Qwen3-Next", "qwen3next", "qwen3_next", _INTERVAL),
    Architecture("Qwen3.5", "qwen35", "qwen3_5", _INTERVAL),
    Architecture("Qwen3.5 MoE", "qwen35moe", "qwen3_5_moe", _INTERVAL),
    Architecture("Qwen4 experimental", "qwen4exp", "qwen4_exp", _INTERVAL),
    # No cache: encoders, diffusion language models and vocoders.
    Architecture("BERT", "bert", "bert", _NO_CACHE),
    Architecture("DistilBERT", "bert", "distilbert", _NO_CACHE),
    Architecture("RoBERTa", "bert", "roberta xlm-roberta camembert", _NO_CACHE),
    Architecture("EuroBERT", "eurobert", "eurobert", _NO_CACHE),
    Architecture("Jina BERT v2", "jina-bert-v2", cache=_NO_CACHE),
    Architecture("Jina BERT v3", "jina-bert-v3", "jina_embeddings_v3", _NO_CACHE),
    Architecture(
        "ModernBERT",
        "modern-bert",
        "modernbert",
        _NO_CACHE._replace(period=3, full_first=True),
        not_in_first_block="attn_norm",
    ),
    Architecture("NeoBERT", "neo-bert", "neobert", _NO_CACHE),
    Architecture("Nomic BERT", "nomic-bert", "nomic_bert", _NO_CACHE),
    Architecture("Nomic BERT MoE", "nomic-bert-moe", cache=_NO_CACHE),
    Architecture("EmbeddingGemma", "gemma-embedding", cache=_NO_CACHE._replace(period=6), conversion=_ADDS_ONE),
    Architecture("EmbeddingGemma 2", "gemma-embedding2", "embedding_gemma2", _NO_CACHE._replace(period=6)),
    Architecture("Clef", "clef", cache=_NO_CACHE, is_irregular=True),
    Architecture("Dream", "dream", "Dream", _NO_CACHE),
    Architecture("LLaDA", "llada", "llada", _NO_CACHE),
    Architecture("LLaDA MoE", "llada-moe", cache=_NO_CACHE),
    Architecture("RND1", "rnd1", "rnd1", _NO_CACHE),
    Architecture("Kokoro", "kokoro", cache=_NO_CACHE, is_irregular=True),
    Architecture("Tiny Voca", "tiny-voca", cache=_NO_CACHE, is_irregular=True),
    Architecture("WavTokenizer decoder", "wavtokenizer-dec", cache=_NO_CACHE, is_irregular=True),
    # Designs of their own.
    # DeciLM's config gives its heads block by block, in a form that is not read.
    Architecture("DeciLM", "deci", "deci nemotron-nas", _OWN_DESIGN, conversion=_PERMUTES, blocks_differ=True),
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
    Architecture("Moshi", "moshi", "moshi", CacheRule(is_rough=True)),
)
BY_GGUF_NAME = {row.gguf: row for row in reversed(ARCHITECTURES)}
BY_MODEL_TYPE = {model_type: row for row in ARCHITECTURES for model_type in row.configs.split()}


def conversions_of(architecture: Architecture | None) -> list[Conversion]:
    own = [architecture.conversion] if architecture and architecture.conversion else []
    return [*own, _NEGATES_DECAY]
