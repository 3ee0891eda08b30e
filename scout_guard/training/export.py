"""Trained networks to int8 ONNX, and back."""

import copy
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from scout_guard.training.networks import ProjectedEmbedding


def export_tagger(network: nn.Module, file: Path) -> None:
    network = copy.deepcopy(network).eval()
    if isinstance(network.words, ProjectedEmbedding):
        network.words = nn.Embedding.from_pretrained(network.words.table())
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        exact = Path(folder, "float.onnx")
        torch.onnx.export(
            network,
            (torch.ones(1, 16, dtype=torch.int64), torch.zeros(1)),
            exact,
            input_names=["ids", "is_user"],
            output_names=["logits"],
            dynamic_axes={"ids": {1: "tokens"}, "logits": {1: "tokens"}},
            opset_version=17,
            dynamo=False,
        )
        quantize_dynamic(
            exact,
            file,
            op_types_to_quantize=["MatMul", "Gather"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # Full-range weights overflow on processors without VNNI.
        )


def exported_weights(file: Path) -> dict[str, Tensor]:
    """The state of the encoder that was exported to a file, to within int8's rounding."""
    graph = onnx.load(file).graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}

    def restored(name: str) -> Tensor:
        steps = stored[f"{name}_quantized"].astype(np.float32) - stored[f"{name}_zero_point"]
        return torch.tensor(steps * stored[f"{name}_scale"])

    weights = {name: torch.tensor(values) for name, values in stored.items()}
    weights["words.weight"] = restored("words.weight")
    for node in graph.node:
        if node.op_type == "MatMulInteger":
            module = ".".join(node.name.split("/")[1:-1])
            weights[f"{module}.weight"] = restored(node.input[1].removesuffix("_quantized")).T
    return weights
