"""Which box reads which, as JSON has it."""

import re

import pytest

import tensordoc

from helpers import fit_layouts, layouts
from helpers.builders import ones, write_gguf, write_layout
from helpers.zoo import ZOO

NORMS = ("Norm", "RMSNorm", "LayerNorm")


class Wiring:
    def __init__(self, path):
        self.report = tensordoc.describe(path)
        document = self.report.to_dict()
        self.nodes = {node["id"]: node for node in document["diagram"]["nodes"]}
        self.edges = [(edge["from"], edge["to"]) for edge in document["diagram"]["edges"]]
        self.ties = [(self.title(tie["from"]), self.title(tie["to"])) for tie in document["diagram"]["ties"]]
        self.boxes = {name: tensor["node"] for name, tensor in document["tensors"].items()}

    def title(self, node):
        title = self.nodes[node]["title"]
        return "Norm" if title in NORMS else title

    @property
    def titles(self):
        return list(map(self.title, self.nodes))

    def find(self, text):
        """The first box with this title, or else that of the first tensor with this text in its name."""
        by_title = [node for node in self.nodes if self.title(node) == text]
        return by_title[0] if by_title else next(node for name, node in self.boxes.items() if text in name)

    def sources(self, text):
        return {source for source, target in self.edges if target == self.find(text)}

    def reads(self, text):
        return sorted(map(self.title, self.sources(text)))

    def feeds(self, text):
        return sorted(self.title(target) for source, target in self.edges if source == self.find(text))

    def details(self, text):
        return ", ".join(self.nodes[self.find(text)]["details"])


@pytest.fixture
def wiring(tmp_path):
    def of(name, with_config=True, **settings):
        specimen = ZOO[name]._replace(config=ZOO[name].config | settings)
        return Wiring(specimen.write(tmp_path, with_config))

    return of


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("llama", "Norm, Grouped-query attention, Sum, Norm, Gated feed-forward, Sum"),
        ("gpt2", "Norm, Multi-head attention, Sum, Norm, Feed-forward network, Sum"),
        ("olmo2", "Multi-head attention, Norm, Sum, Gated feed-forward, Norm, Sum"),
        ("bert", "Multi-head attention, Sum, Norm, Feed-forward network, Sum, Norm"),
        ("gemma3-vision", "Full attention, Norm, Sum, Norm, Gated feed-forward, Norm, Sum"),
        ("whisper", "Sum, Norm, Cross-attention, Sum, Norm, Feed-forward network, Sum"),
        ("mlp-mixer", "Norm, Token-mixing network, Sum, Norm, Feed-forward network, Sum"),
        ("mamba", "Token embedding, Norm, State-space layer, Sum, Norm"),
    ],
)
def test_norms_stand_where_the_architecture_has_them(wiring, name, block):
    assert block in ", ".join(wiring(name).titles)


def test_a_residual_path_goes_round_the_norm_and_its_sublayer(wiring):
    llama = wiring("llama")
    assert llama.feeds("Token embedding") == ["Norm", "Sum"]
    assert llama.reads("Sum") == ["Grouped-query attention", "Token embedding"]
    assert llama.ties == [("Token embedding", "Output head")]
    assert (llama.titles[0], llama.titles[-1]) == ("Tokens", "Logits")


@pytest.mark.parametrize(("is_parallel", "source"), [(True, "Token embedding"), (False, "Sum")])
def test_the_config_says_whether_a_block_is_parallel(wiring, is_parallel, source):
    assert wiring("gpt-neox", use_parallel_residual=is_parallel).reads("post_attention_layernorm") == [source]


def test_a_block_that_may_be_parallel_stays_closed(wiring):
    assert "Sum" not in wiring("gpt-neox", with_config=False).titles


@pytest.mark.parametrize(
    ("settings", "source"),
    [
        ({}, "Norm"),
        ({"model_type": "bart"}, "Sum"),
        ({"model_type": "bart", "normalize_before": True}, "Sum"),
        ({"model_type": "unheard_of", "do_stable_layer_norm": True}, "Norm"),
        ({"model_type": "unheard_of", "do_stable_layer_norm": False}, "Sum"),
    ],
)
def test_the_row_or_the_config_places_norms_whose_names_do_not(wiring, settings, source):
    assert wiring("whisper", **settings).reads("encoder.layers.0.self_attn.q_proj") == [source]


def test_with_neither_the_norms_are_left_out_and_the_caption_says_so(wiring):
    bare = wiring("whisper", with_config=False)
    assert bare.boxes["model.encoder.layers.0.self_attn_layer_norm.weight"] is None
    assert "names and shapes alone. Norms whose places" in bare.report.diagram.caption
    assert "declared architecture" in wiring("whisper").report.diagram.caption


@pytest.mark.parametrize(("name", "norm"), [("t5", "encoder.final_layer_norm"), ("whisper", "encoder.layer_norm")])
def test_an_encoder_enters_only_the_cross_attention(wiring, name, norm):
    assert wiring(name).feeds(norm) == ["Cross-attention"]


def test_a_shared_expert_bypasses_the_router(wiring):
    deepseek = wiring("deepseek")
    assert deepseek.sources("Shared expert") == deepseek.sources("Router")
    assert deepseek.feeds("Router") == ["6 experts"]
    assert re.search(r"(?s)Dense block \(block 0\).*Expert block . 3 \(blocks 1-3\)", deepseek.report.diagram.text)


def test_a_hybrid_shows_its_alternatives_and_where_each_stands(wiring):
    hybrid = wiring("state-space-hybrid")
    assert hybrid.sources("State-space layer") == hybrid.sources("Multi-head attention")
    assert hybrid.details("State-space layer").endswith("in blocks 0-1, 3")
    assert "sees 8 tokens" in wiring("gemma3-vision").details("Sliding-window attention")


def test_a_classifier_reads_its_pooler_only_where_the_class_says_so(wiring):
    assert wiring("bert").reads("Classifier") == ["Pooler"]
    assert wiring("bert", architectures=["BertForTokenClassification"]).reads("Classifier") == ["Norm"]


def test_an_embedding_model_pools_as_it_declares_and_not_with_its_pooler(tmp_path):
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}
    modules = [{"path": path, "type": kind} for kind, path in paths.items()]
    shapes = {name: shape for name, shape in ZOO["bert"].shapes.items() if name.startswith("bert.")}
    write_layout(tmp_path / "model.safetensors", shapes, config={"model_type": "bert"}, modules=modules)
    write_layout(tmp_path / "2_Dense/model.safetensors", {"linear.weight": (8, 32)}, config={"out_features": 8})
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode": "mean"}')
    model = Wiring(tmp_path)
    assert model.titles[-4:] == ["Norm", "Mean pooling", "Projection", "Vector"]
    assert "Pooler" not in model.titles


def test_a_classifier_with_one_output_gives_a_score(tmp_path):
    shapes = ZOO["bert"].shapes | {"classifier.weight": (1, 32)}
    assert Wiring(ZOO["bert"]._replace(shapes=shapes).write(tmp_path)).titles[-2:] == ["Classifier", "Score"]


def test_a_head_of_two_layers_runs_forwards(tmp_path):
    shapes = {name: shape for name, shape in ZOO["bert"].shapes.items() if name.startswith("bert.e")}
    shapes |= {"classifier.out_proj.weight": (3, 32), "classifier.dense.weight": (32, 32)}
    assert Wiring(write_layout(tmp_path / "m.safetensors", shapes)).details("Classifier") == "32 → 32 → 3"


@pytest.mark.parametrize(
    ("head", "ending"),
    [({"dense.weight": (32, 32), "bias": (100,)}, ["Head transform", "Output head", "Logits"]), ({}, ["Vectors"])],
)
def test_a_masked_language_model_ends_in_the_head_that_its_file_has(tmp_path, head, ending):
    shapes = {name: shape for name, shape in ZOO["bert"].shapes.items() if name.startswith("bert.e")}
    shapes |= {f"lm_head.{name}": shape for name, shape in head.items()}
    config = {"model_type": "roberta", "architectures": ["RobertaForMaskedLM"]}
    assert Wiring(write_layout(tmp_path / "m", shapes, config=config)).titles[-len(ending) :] == ending


@pytest.mark.parametrize(
    ("gate", "projection"), [("per_layer_input_gate", "per_layer_projection"), ("inp_gate", "proj")]
)
def test_a_second_table_of_tokens_feeds_every_block(tmp_path, gate, projection):
    shapes = ZOO["llama"].shapes | {"model.embed_tokens_per_layer.weight": (100, 24)}
    for number in range(3):
        shapes[f"model.layers.{number}.{gate}.weight"] = (8, 32)
        shapes[f"model.layers.{number}.{projection}.weight"] = (32, 8)
    gemma = Wiring(write_layout(tmp_path / "m", shapes))
    assert gemma.reads("Per-layer input") == ["Per-layer embeddings", "Sum"]


def test_a_vision_tower_joins_the_tokens_through_its_projector(wiring):
    gemma = wiring("gemma3-vision")
    assert gemma.feeds("Image") == ["Patch embedding"]
    assert gemma.reads("Joined in one sequence") == ["Projector", "Token embedding"]
    assert gemma.details("Projector") == ""  # A bare matrix does not say which side is its input.


def test_a_u_net_has_its_skips_its_channels_and_its_conditions(wiring):
    unet = wiring("unet")
    assert unet.reads("Up 1") == ["Conditioning", "Down 0", "Up 0"]
    assert unet.feeds("Text vectors") == ["Down 1", "Middle", "Up 0"]
    assert [unet.details(level)[:11] for level in ("Down 0", "Middle")] == ["16 channels", "32 channels"]


def test_a_plain_u_net_is_a_u_too(tmp_path):
    levels = {"inc": (8, 3), "down1": (16, 8), "down2": (32, 16), "up1": (16, 48), "up2": (8, 24), "outc": (2, 8)}
    shapes = {f"{level}.conv.weight": (*channels, 3, 3) for level, channels in levels.items()}
    unet = Wiring(write_layout(tmp_path / "m.safetensors", shapes))
    assert unet.sources("up2.") == {unet.find("inc."), unet.find("up1.")}


def test_a_pipeline_first_shows_how_its_components_feed_each_other(tmp_path):
    shapes = {f"model.diffusion_model.{name}": shape for name, shape in ZOO["two-stream-denoiser"].shapes.items()}
    shapes |= layouts.plain_blocks("text_encoders.clip_l.transformer.text_model.encoder.layers", 2)
    shapes |= {"vae.decoder.conv_in.weight": (8, 4, 3, 3), "vae.decoder.conv_out.weight": (3, 8, 3, 3)}
    pipeline = Wiring(write_layout(tmp_path / "m.safetensors", shapes))
    assert pipeline.titles[0] == "Prompt"
    assert pipeline.sources("Denoiser") == set(map(pipeline.find, ("clip_l", "Noise", "Timestep")))
    assert (pipeline.feeds("Denoiser"), pipeline.feeds("VAE")) == (["VAE"], ["Image"])


def test_two_streams_meet_in_attention_and_part_again(wiring):
    flux = wiring("two-stream-denoiser")
    assert flux.reads("Joint attention") == ["Modulation", "Patch embedding", "Text projection"]
    assert flux.sources("Image feed-forward") != flux.sources("Text feed-forward")


@pytest.mark.parametrize(
    ("name", "title", "layers"),
    [
        ("resnet", "Bottleneck block", ["layer2.1.conv1", "layer2.1.conv2", "layer2.1.conv3"]),
        ("efficientnet", "Inverted residual block", ["1.1.conv_pw.", "1.1.conv_dw", "1.1.se.", "1.1.conv_pwl"]),
    ],
)
def test_a_typical_block_is_opened_by_its_name_and_in_its_order(wiring, name, title, layers):
    network = wiring(name)
    assert title in network.report.diagram.text
    assert [network.sources(later) for later in layers[1:]] == [{network.find(each)} for each in layers[:-1]]
    assert network.reads("Sum")[1] == "In"


def test_stages_have_their_blocks_and_channels(wiring):
    assert wiring("resnet").details("Stage 1") == "3 blocks, 32 channels"


def test_a_gguf_gets_the_diagram_of_its_source(wiring, tmp_path):
    layers = {"attn_norm": (32,), "ffn_norm": (32,), "attn_q": (32, 32), "attn_output": (32, 32)}
    layers |= {"attn_k": (16, 32), "attn_v": (16, 32)}
    layers |= {"ffn_gate": (80, 32), "ffn_up": (80, 32), "ffn_down": (32, 80)}
    shapes = {"token_embd": (100, 32), "output_norm": (32,)}
    shapes |= {f"blk.{number}.{name}": shape for number in range(3) for name, shape in layers.items()}
    gguf = Wiring(write_gguf(tmp_path / "m.gguf", {f"{name}.weight": ones(*shapes[name]) for name in shapes}))
    source = wiring("llama")
    assert (gguf.edges, gguf.ties) == (source.edges, source.ties)


def write_blocks(folder, stack, block, outside, config):
    """Two blocks, beside a config or, where `config` names an architecture, as GGUF."""
    shapes = fit_layouts.weights(outside | fit_layouts.blocks(stack, 2, block))
    if isinstance(config, dict):
        return write_layout(folder / "model.safetensors", shapes, config=config)
    return write_gguf(folder / "m.gguf", {name: ones(*shape) for name, shape in shapes.items()}, None, config)


def gguf_with_experts(folder, architecture, norms):
    block = {"attn_qkv": (96, 32), "attn_output": (32, 32), "ffn_gate_inp": (4, 32), "ffn_down_exps": (4, 32, 48)}
    block |= {"ffn_gate_exps": (4, 48, 32), "ffn_up_exps": (4, 48, 32)} | dict.fromkeys(norms, (32,))
    return Wiring(write_blocks(folder, "blk", block, {"token_embd": (100, 32), "output_norm": (32,)}, architecture))


def assert_norms_come_first(model, first_norm, attention, second_norm, router):
    assert model.reads(first_norm) == ["Token embedding"]
    assert model.sources(attention) == {model.find(first_norm)}
    assert model.feeds(attention) == model.reads(second_norm) == ["Sum"]
    assert model.sources(router) == {model.find(second_norm)}
    assert "Sum" not in model.feeds(second_norm)  # The residual path goes round it.


def test_dbrx_keeps_both_of_its_norms_in_the_module_of_its_attention(tmp_path):
    inner = {"norm_1": (32,), "attn.Wqkv": (96, 32), "attn.out_proj": (32, 32), "norm_2": (32,)}
    block = {f"norm_attn_norm.{name}": shape for name, shape in inner.items()} | {"ffn.router.layer": (4, 32)}
    block |= {f"ffn.experts.mlp.{name}": (192, 32) for name in ("w1", "v1", "w2")}
    outside = {"transformer.wte": (100, 32), "transformer.norm_f": (32,), "lm_head": (100, 32)}
    dbrx = Wiring(write_blocks(tmp_path, "transformer.blocks", block, outside, {"model_type": "dbrx"}))
    assert_norms_come_first(dbrx, "norm_1", "Wqkv", "norm_2", "router")


def test_in_dbrxs_gguf_the_attentions_output_norm_opens_the_experts(tmp_path):
    dbrx = gguf_with_experts(tmp_path, "dbrx", ["attn_norm", "attn_output_norm"])
    assert_norms_come_first(dbrx, "attn_norm", "attn_qkv", "attn_output_norm", "ffn_gate_inp")


@pytest.mark.parametrize("last_norm", ["layer_output_norm", "post_ffw_norm"])
def test_in_groks_gguf_a_norm_stands_on_each_side_of_a_sublayer(tmp_path, last_norm):
    grok = gguf_with_experts(tmp_path, "grok", ["attn_norm", "attn_output_norm", "ffn_norm", last_norm])
    for norm, sublayer in (("attn_output_norm", "attn_qkv"), (last_norm, "ffn_down_exps")):
        assert (grok.sources(norm), grok.feeds(norm)) == ({grok.find(sublayer)}, ["Sum"])
    assert (grok.sources("attn_qkv"), grok.sources("Router")) == ({grok.find("attn_norm")}, {grok.find("ffn_norm")})


def test_jetmoes_experts_of_attention_belong_to_its_attention(tmp_path):
    block = {"input_layernorm": (32,), "post_attention_layernorm": (32,), "self_attention.kv_proj": (32, 32)}
    for module, inputs, outputs in (("self_attention.experts", 16, 16), ("mlp", 96, 48)):
        block |= {f"{module}.input_linear": (4, inputs, 32), f"{module}.output_linear": (4, 32, outputs)}
        block[f"{module}.router.layer"] = (4, 32)
    outside = {"model.embed_tokens": (100, 32), "model.norm": (32,)}
    jet = Wiring(write_blocks(tmp_path, "model.layers", block, outside, {"model_type": "jetmoe"}))
    assert_norms_come_first(jet, "input_layernorm", "kv_proj", "post_attention_layernorm", "mlp.router")
    assert {box for name, box in jet.boxes.items() if ".self_attention." in name} == {jet.find("kv_proj")}


@pytest.mark.parametrize("name", ZOO)
def test_every_arrow_points_onward_and_every_weight_has_a_box(wiring, name):
    model = wiring(name)
    order = list(model.nodes)
    assert all(order.index(source) < order.index(target) for source, target in model.edges)
    assert [name for name, role in ZOO[name].roles.items() if role != "buffer" and not model.boxes[name]] == []


def test_the_caption_names_what_is_not_drawn(tmp_path):
    model = Wiring(write_layout(tmp_path / "m.safetensors", layouts.language_model(4) | {"zork.weight": (64, 64)}))
    assert "Not drawn: zork, with 1.76% of the weights." in model.report.diagram.caption


def test_a_stack_of_empty_tensors_is_not_drawn(tmp_path):
    report = tensordoc.describe(write_layout(tmp_path / "m", {f"h.{n}.weight": (2, 0) for n in range(2)}))
    assert report.to_dict()["diagram"] is None
    assert "Diagram" not in report.to_markdown()
