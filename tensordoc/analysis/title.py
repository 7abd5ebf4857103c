"""What a model is called in a heading, or beside another."""

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity import naming, titles


def title_of(analysis: Analysis, from_folder: bool = True) -> str:
    """`from_folder` allows the name of the folder that the model happens to be in."""
    family = analysis.family
    name = family.name if family else naming.architecture_title(analysis.design, analysis.settings)
    return titles.title(analysis.checkpoint, name, analysis.kind, from_folder)
