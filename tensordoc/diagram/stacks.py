"""A stack as panels: one for each kind of block in it, with where those blocks stand."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile, groupby, pairwise
from string import ascii_uppercase
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis import Analysis
from tensordoc.blocks.block import Block
from tensordoc.blocks.layers import add, parameters_of
from tensordoc.diagram.block import open_block
from tensordoc.diagram.boxes import Givens
from tensordoc.diagram.figure import Box, Panel, Tier
from tensordoc.diagram.stages import open_stage
from tensordoc.identity.stacks import Stack
from tensordoc.structure.english import in_sentence_case, uncapitalised
from tensordoc.structure.groups import Group
from tensordoc.structure.vocabulary import Terms

_MOST_RUNS, _MOST_KINDS, _LONGEST_PATTERN = 8, 4, 160
_BY_NETWORK = {"expert": "Expert", "feed_forward": "Dense"}


class _Opened(NamedTuple):
    group: Group
    kind: Block
    tiers: tuple[Tier, ...]
    repeats: int  # of an inner block, in a stage
    parameters: int | None
    has_shortcut: bool
    kernels: tuple[tuple[int, ...], ...]
    remark: str = ""


def panels_of(analysis: Analysis, stack: Stack) -> list[Panel]:
    blocks = _open_all(analysis, stack)
    terms = tuple(dropwhile(str.isdigit, stack.groups[0].own_terms)) or ("block",)
    if "stage" in terms and "decoder" not in terms:  # What comes before is only the path to it.
        terms = terms[terms.index("stage") :]
    for likeness in (_kind, _areas):
        runs = [list(run) for _, run in groupby(blocks, likeness)]
        kinds: dict[object, list[_Opened]] = defaultdict(list)
        for block in blocks:
            kinds[likeness(block)].append(block)
        take_turns = len(runs) > 1 and len(runs) >= 2 * len(kinds) - 1
        if len(runs) <= _MOST_RUNS and not take_turns and not _differ_only_in_size(runs):
            if len(runs) > 1 and (
                merged := _with_alternatives(terms, list(kinds.values()), blocks, only_mixers=True)
            ):
                return [merged]
            return _told_apart([_panel(terms, run, is_whole=len(runs) == 1) for run in runs])
        if len(kinds) <= _MOST_KINDS:
            break
    commonest = sorted(kinds.values(), key=len, reverse=True)[:_MOST_KINDS]
    shown = [kind for kind in kinds.values() if any(kind is other for other in commonest)]
    merged = _with_alternatives(terms, shown, blocks, only_mixers=False)
    return [merged] if merged else _told_apart(_taking_turns(terms, shown, blocks))


def _differ_only_in_size(runs: Sequence[list[_Opened]]) -> bool:
    """Whether these are many single blocks with the same layers, which a panel each would only list."""
    blocks = [block for run in runs for block in run]
    are_single = len(runs) == len(blocks) > _MOST_KINDS and not any(block.repeats for block in blocks)
    return are_single and len(set(map(_areas, blocks))) == 1


def _told_apart(panels: list[Panel]) -> list[Panel]:
    """Dense block and Expert block, where a stack has both."""
    areas = [{box.area for tier in panel.tiers for box in tier.boxes} for panel in panels]
    if not any("expert" in own for own in areas):
        return panels
    if not any("expert" not in own and "feed_forward" in own for own in areas):
        return panels
    named = []
    for panel, own in zip(panels, areas, strict=True):
        kind = next((word for area, word in _BY_NETWORK.items() if area in own), "")
        named.append(panel._replace(title=f"{kind} {uncapitalised(panel.title)}") if kind else panel)
    return named


def _open_all(analysis: Analysis, stack: Stack) -> list[_Opened]:
    """Blocks of the same shapes and kind are opened once."""
    tower, described = analysis.design.tower_of(stack), analysis.blocks_in(stack)
    givens = Givens(tower.hyperparameters if tower else None, has_windows=any(block.window for block in described))
    in_parallel = analysis.settings.get("use_parallel_residual") is True
    known: dict[object, _Opened] = {}
    blocks = []
    for group, block in zip(stack.groups, described, strict=True):
        layers = stack.layers_in(group)
        key = (id(layers), block.kind)
        if key not in known:
            stage = open_stage(layers)
            tiers = stage.tiers if stage else open_block(layers, givens._replace(block=block), in_parallel)
            known[key] = _Opened(
                group=group,
                kind=block.kind,
                tiers=tuple(tiers),
                repeats=stage.repeats if stage else 0,
                remark=stage.remark if stage else "",
                parameters=parameters_of(layers),
                has_shortcut=not stage and any(layer.has("shortcut") for layer in layers),
                kernels=tuple(layer.shape[:1] for layer in layers if layer.area == "convolution"),
            )
        blocks.append(known[key]._replace(group=group))
    return blocks


def _kind(block: _Opened) -> object:
    return block.kind, block.repeats, _areas(block), block.kernels


def _areas(block: _Opened) -> object:
    return tuple(tuple(box.area for box in tier.boxes) for tier in block.tiers)


def _common(blocks: Sequence[_Opened]) -> tuple[Tier, ...]:
    """The first block's tiers, less whatever the others do not share."""
    distinct = list(dict.fromkeys(block.tiers for block in blocks))

    def common(alike: tuple[Box, ...]) -> Box:
        first = alike[0]
        has_one_title = all(box.title == first.title for box in alike)
        return first._replace(
            title=first.title if has_one_title else first.area.replace("_", "-").capitalize(),
            details=tuple(detail for detail in first.details if all(detail in box.details for box in alike)),
            parameters=first.parameters if len({wording.short(box.parameters) for box in alike}) == 1 else None,
        )

    return tuple(
        tiers[0]._replace(boxes=tuple(map(common, zip(*(tier.boxes for tier in tiers), strict=True))))
        for tiers in zip(*distinct, strict=True)
    )


def _panel(terms: Terms, blocks: Sequence[_Opened], is_whole: bool) -> Panel:
    noun = in_sentence_case(terms)
    first, numbers = blocks[0], [block.group.number or 0 for block in blocks]
    title, count, where = noun, len(blocks), "" if is_whole else _where(numbers)
    if len(blocks) == 1 and first.group.number is not None and not is_whole:
        title, where = f"{noun} {first.group.number}", ""
    if first.repeats and len(blocks) == 1:
        count = first.repeats
        if not any("block" in term for term in terms):
            title += " block"
    with_shortcut = [block.group.number or 0 for block in blocks if block.has_shortcut]
    remarks = [f"each repeats this {first.repeats} times" if first.repeats > 1 and len(blocks) > 1 else ""]
    remarks.append(f"a shortcut convolution in {_where(with_shortcut)}" if with_shortcut else "")
    remarks.append(first.remark)
    return Panel(
        title=title,
        blocks=count,
        where=where,
        numbers=_listed(numbers) if where else "",
        parameters=add(block.parameters for block in blocks),
        tiers=_common(blocks),
        group=first.group.id,
        remark="; ".join(filter(None, remarks)),
    )


def _where(numbers: Sequence[int]) -> str:
    return f"{'block' if len(numbers) == 1 else 'blocks'} {_listed(numbers)}"


def _listed(numbers: Sequence[int]) -> str:
    """3-60, or 5, 11, … 29"""
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if len(steps) == 1 and steps != {1} and len(numbers) > 4:
        return f"{numbers[0]}, {numbers[1]}, … {numbers[-1]}"
    runs = wording.ranges(numbers).split(", ")
    return ", ".join(runs if len(runs) <= 4 else [*runs[:2], f"… {runs[-1]}"])


def _pattern(kinds: Sequence[list[_Opened]], blocks: Sequence[_Opened]) -> str:
    letters = {
        block.group.id: letter for letter, kind in zip(ascii_uppercase, kinds, strict=False) for block in kind
    }
    return "".join(letters.get(block.group.id, ".") for block in blocks) if len(blocks) <= _LONGEST_PATTERN else ""


def _with_alternatives(
    terms: Terms, kinds: list[list[_Opened]], blocks: Sequence[_Opened], only_mixers: bool
) -> Panel | None:
    """One panel for kinds of block that differ in a single box."""
    all_tiers = [_common(kind) for kind in kinds]
    if sum(map(len, kinds)) < len(blocks) or len(kinds) > _MOST_KINDS or len(set(map(len, all_tiers))) > 1:
        return None
    rows = list(zip(*all_tiers, strict=True))
    differing = [
        position
        for position, row in enumerate(rows)
        if len({tuple(box[:3] for box in tier.boxes) for tier in row}) > 1
    ]
    if len(differing) != 1 or len(rows) == 1 or any(len(tier.boxes) > 1 for tier in rows[differing[0]]):
        return None
    options = [tier.boxes[0] for tier in rows[differing[0]]]
    if only_mixers and not all(box.area in ("attention", "recurrent") for box in options):
        return None
    alternatives = tuple(
        box._replace(letter=letter, details=(*box.details, _share(kind)))
        for letter, box, kind in zip(ascii_uppercase, options, kinds, strict=False)
    )
    tiers = list(all_tiers[0])
    tiers[differing[0]] = tiers[differing[0]]._replace(boxes=alternatives)
    return Panel(
        title=in_sentence_case(terms),
        blocks=len(blocks),
        where="",
        parameters=add(block.parameters for block in blocks),
        tiers=tuple(tiers),
        group=blocks[0].group.id,
        pattern=_pattern(kinds, blocks),
    )


def _share(kind: Sequence[_Opened]) -> str:
    numbers = [block.group.number or 0 for block in kind]
    return f"in {_where(numbers)}" if len(kind) == 1 else f"in {len(kind):,} blocks: {_listed(numbers)}"


def _taking_turns(terms: Terms, kinds: list[list[_Opened]], blocks: Sequence[_Opened]) -> list[Panel]:
    panels = [
        _panel(terms, kind, is_whole=False)._replace(letter=letter, link="beside")
        for letter, kind in zip(ascii_uppercase, kinds, strict=False)
    ]
    panels[0] = panels[0]._replace(link="follows", pattern=_pattern(kinds, blocks))
    if left_out := len(blocks) - sum(map(len, kinds)):
        panels[-1] = panels[-1]._replace(
            remark=f"{wording.counted(left_out, 'block')} of other kinds are not drawn"
        )
    return panels
