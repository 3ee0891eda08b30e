"""Trained networks to int8 ONNX."""

import copy
import tempfile
import warnings
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn

from scout_guard.training.networks import ProjectedEmbedding

_EXACT_NODES = ["/heads/Gather", "/heads/linear/MatMul"]


def export_tagger(network: nn.Module, file: Path) -> None:
    network = copy.deepcopy(network).eval()
    if isinstance(network.words, ProjectedEmbedding):
        network.words = nn.Embedding.from_pretrained(network.words.table())
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        exact = Path(folder, "float.onnx")
        torch.onnx.export(
            network,
            (torch.ones(1, 16, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)),
            exact,
            input_names=["ids", "channel"],
            output_names=["logits"],
            dynamic_axes={"ids": {1: "tokens"}, "logits": {2: "tokens"}},
            opset_version=17,
            dynamo=False,
        )
        quantize_dynamic(
            exact,
            file,
            nodes_to_exclude=_EXACT_NODES,
            op_types_to_quantize=["MatMul", "Gather"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # Full-range weights overflow on processors without VNNI.
        )
