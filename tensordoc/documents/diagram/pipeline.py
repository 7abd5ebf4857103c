"""A pipeline's folder as a diagram, with a box for each part."""

from tensordoc.analysis.pipeline import Assembly, Part
from tensordoc.documents.diagram.build import Diagram
from tensordoc.documents.diagram.networks import apart
from tensordoc.knowledge.pipelines import Role
from tensordoc.render.drawing.graph import (
    Abreast,
    Column,
    Flow,
    Flowchart,
    Node,
    chain,
    fork_node,
    framed,
    port,
    side_by_side,
)

# Each role has a title and a colour.
_LOOKS: dict[Role, tuple[str, str]] = {
    "text encoder": ("Text encoder", "embedding"),
    "image encoder": ("Image encoder", "embedding"),
    "guide": ("Control network", "projector"),
    "denoiser": ("Denoiser", "parallel"),
    "decoder": ("VAE", "convolution"),
    "encoder": ("VAE encoder", "convolution"),
    "checker": ("Safety checker", "output"),
    "motion": ("Motion module", "other"),
    "unknown": ("Other part", "other"),
}
_EVIDENCE = "The wiring is not read from code: the main path is inferred from model_index.json and the parts."


def title_of(part: Part) -> str:
    return _LOOKS[part.role][0]


def draw_assembly(assembly: Assembly) -> Diagram:
    """A box holds its part's position where other diagrams have a tensor's id, so that it can link to the part."""
    boxes = [_box(part, position) for position, part in enumerate(assembly.parts)]
    main = _main_path(assembly, boxes) if assembly.joined else None
    loose = [box for box, part in zip(boxes, assembly.parts, strict=True) if part.role not in assembly.joined]
    aside = framed("Not connected here", Flow(Column(loose), [], [])) if loose else None
    figures = apart(framed("Main path", main), aside) if main and aside else apart(main, aside)
    return Diagram(Flowchart(figures), " ".join([_EVIDENCE, *assembly.doubts]))


def _box(part: Part, position: int) -> Node:
    title, style = _LOOKS[part.role]
    if not part.model:
        return Node(title, [f"{part.name}/", "no weights were read"])
    return Node(title, [f"{part.name}/"], style, parameters=part.model.totals.parameters, tensors=[position])


def _main_path(assembly: Assembly, boxes: list[Node]) -> Flow:
    def row(role: Role, source: str = "", word: str = "") -> Flow | None:
        own = [box for box, part in zip(boxes, assembly.parts, strict=True) if part.role == role]
        if not own or role not in assembly.joined:
            return None
        return chain(port(source) if source else None, side_by_side(*own, word=word))

    prompt = row("text encoder", "Prompt" if assembly.takes_prompt else "")
    inputs = side_by_side(prompt, row("image encoder", "Image"), row("guide", "Guide"), port("Noise"))
    if isinstance(inputs.item, Abreast):
        inputs = inputs._replace(item=inputs.item._replace(from_below=True))
    # A part that is not connected may come last, as a vocoder does.
    is_whole = not assembly.having("unknown") and "decoder" in assembly.joined
    product = assembly.product.capitalize() if assembly.having("decoder") else ""  # Otherwise it may be a latent.
    result = port(product or "Output") if is_whole else None
    meeting = fork_node() if assembly.having("denoiser")[1:] else None
    return chain(inputs, meeting, row("denoiser", word="or"), row("decoder"), row("checker"), result)
