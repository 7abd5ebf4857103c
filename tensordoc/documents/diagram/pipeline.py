"""How the components of a diffusion pipeline feed one another."""

from collections import defaultdict
from collections.abc import Sequence

from tensordoc import wording
from tensordoc.analysis.blocks.layers import Layer, parameters_of
from tensordoc.analysis.structure.english import in_sentence_case
from tensordoc.documents.diagram import boxes
from tensordoc.render.drawing.graph import Flow, Node, chain, framed, links, port, side_by_side

COMPANIONS = ("text_encoder", "vae", "audio_vae", "vocoder")
_MOST_ENCODERS = 3


def draw_pipeline(companions: Sequence[Layer], denoiser: Sequence[Layer]) -> Flow:
    """The denoiser's box holds no tensors, since it is opened beside this figure."""
    encoders: dict[tuple[str, ...], list[Layer]] = defaultdict(list)
    decoder = []
    for layer in companions:
        component = layer.group.component
        if component.category == "text_encoder":
            encoders[component.terms].append(layer)
        elif component.category == "vae":
            decoder.append(layer)
    texts = [_encoder(in_sentence_case(terms), own) for terms, own in list(encoders.items())[:_MOST_ENCODERS]]
    prompt = chain(port("Prompt"), side_by_side(*texts)) if texts else None
    middle = Node("Denoiser", ["runs at each step"], parameters=parameters_of(denoiser))
    vae = boxes.box("VAE", ["decodes the latent"], decoder) if decoder else None
    is_video = any(len(layer.shape) == 5 for layer in decoder)
    result = port(("Video" if is_video else "Image") if vae else "Latent")
    flow = chain(prompt, _with_noise(middle), vae, result)
    return framed("Pipeline", flow, parameters_of([*companions, *denoiser]))


def _with_noise(denoiser: Node) -> Flow:
    noise, step = port("Noise"), port("Timestep")
    beside = side_by_side(noise, denoiser, step)
    return Flow(beside.item, [denoiser], [denoiser], links([noise, step], [denoiser]))


def _encoder(title: str, layers: Sequence[Layer]) -> Node:
    blocks = len({layer.group.id for layer in layers if layer.group.number is not None})
    return boxes.box(title, [wording.counted(blocks, "block") if blocks else ""], layers)
