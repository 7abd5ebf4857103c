"""A graph of boxes and arrows, and how it is drawn as SVG and as text. Nothing here knows of models."""
