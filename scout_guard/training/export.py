"""Trained networks to int8 ONNX, and back."""

import copy
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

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


def exported_weights(file: Path) -> dict[str, Tensor]:
    """The state of the network that was exported to a file, to within int8's rounding."""
    graph = onnx.load(file).graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    weights = {name: torch.tensor(values) for name, values in stored.items()}
    for name in (each.removesuffix("_quantized") for each in stored if each.endswith("_quantized")):
        steps = stored[f"{name}_quantized"].astype(np.float32) - stored[f"{name}_zero_point"]
        weights[name] = torch.tensor(steps * stored[f"{name}_scale"])
    # The exporter renames the matrices of linear layers, but names each node for its layer.
    for node in graph.node:
        if node.op_type in ("MatMul", "MatMulInteger") and node.input[1] in stored:
            module = ".".join(node.name.split("/")[1:-1])
            weights[f"{module}.weight"] = weights[node.input[1].removesuffix("_quantized")].T
    return weights


def restore(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
