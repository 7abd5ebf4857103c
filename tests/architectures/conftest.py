"""timm imports torchvision, whose compiled operators do not load beside a build of torch for the CPU alone."""

import importlib.metadata

import torch

# torchvision fails to import unless these operators are declared. No model here calls them.
if "+cpu" in torch.__version__ and "+cpu" not in importlib.metadata.version("torchvision"):
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
