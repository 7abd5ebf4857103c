"""What llama.cpp and Ollama are known to run. Architectures go by their names in GGUF.

llama.cpp b9222 knows each of these names. Text encoders, draft heads and diffusion language models are left out,
because the programs that chat cannot run them.
"""

_GENERATORS = """
    afmoe apertus arcee arctic arwkv7 baichuan bailingmoe bailingmoe2 bitnet bloom chameleon chatglm codeshell
    cogvlm cohere2 command-r dbrx deci deepseek deepseek2 deepseek2-ocr dots1 ernie4_5 ernie4_5-moe exaone
    exaone-moe exaone4 falcon falcon-h1 gemma gemma2 gemma3 gemma3n gemma4 glm-dsa glm4 glm4moe gpt-oss gpt2
    gptneox granite granitehybrid granitemoe grok grovemoe hunyuan-dense hunyuan-moe hunyuan_vl internlm2 jais
    jais2 jamba kimi-linear lfm2 lfm2moe llama llama4 maincoder mamba mamba2 mimo2 minicpm minicpm3 minimax-m2
    mistral3 mistral4 mpt nemotron nemotron_h nemotron_h_moe olmo olmo2 olmoe openelm orion paddleocr
    pangu-embedded phi2 phi3 phimoe plamo plamo2 plamo3 plm qwen qwen2 qwen2moe qwen2vl qwen3 qwen35 qwen35moe
    qwen3moe qwen3next qwen3vl qwen3vlmoe refact rwkv6 rwkv6qwen2 rwkv7 seed_oss smallthinker smollm3 stablelm
    starcoder starcoder2 step35 xverse
"""
_EMBEDDERS = """
    bert eurobert gemma-embedding jina-bert-v2 jina-bert-v3 llama-embed modern-bert neo-bert nomic-bert
    nomic-bert-moe
"""
# Ollama 0.24 lacks these, or has an engine of its own for them that was not tried on llama.cpp's files.
_NOT_IN_OLLAMA = """
    deepseek2-ocr exaone-moe gemma3n gemma4 glm-dsa gpt-oss hunyuan_vl jais2 kimi-linear llama4 maincoder mimo2
    mistral3 mistral4 paddleocr plamo3 qwen35 qwen35moe qwen3vl qwen3vlmoe step35
"""

GENERATORS = frozenset(_GENERATORS.split())
EMBEDDERS = frozenset(_EMBEDDERS.split())
RUN_BY_OLLAMA = GENERATORS.difference(_NOT_IN_OLLAMA.split())
UNREADABLE_TYPES = ("Q2_0", "F8_E4M3")  # They are newer than b9222.
