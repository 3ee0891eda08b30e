"""Trained networks to int8 ONNX, and back."""

import copy
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx.numpy_helper import from_array, to_array
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static
from torch import Tensor, nn

from scout_guard.inputs import CHANNELS
from scout_guard.training.networks import ProjectedEmbedding, Sketch

_EXACT_NODES = ["/heads/Gather", "/heads/linear/MatMul"]
_INT8 = {
    "weight_type": QuantType.QInt8,
    "per_channel": True,
    "reduce_range": True,  # Full-range weights overflow on processors without VNNI.
}
_HEADROOM = 1.5
"""Real text gives larger activations than the random tokens on which their ranges are measured."""
_INPUT_SCALE, _KERNEL, _KERNEL_SCALE, _OUTPUT_SCALE, _BIAS = 1, 3, 4, 6, 8
"""Among the inputs of QLinearConv."""


def export_tagger(network: nn.Module, file: Path) -> None:
    network = copy.deepcopy(network).eval()
    if isinstance(network.words, ProjectedEmbedding):
        network.words = nn.Embedding.from_pretrained(network.words.table())
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        draft = Path(folder, "draft.onnx")
        torch.onnx.export(
            network,
            (torch.ones(1, 16, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)),
            draft,
            input_names=["ids", "channel"],
            output_names=["logits"],
            dynamic_axes={"ids": {1: "tokens"}, "logits": {2: "tokens"}},
            opset_version=17,
            dynamo=False,
        )
        if isinstance(network, Sketch):
            _quantise_convolutions(draft, len(network.get_parameter("words.weight")))
        quantize_dynamic(draft, file, ["MatMul", "Gather"], nodes_to_exclude=_EXACT_NODES, **_INT8)


def _quantise_convolutions(file: Path, vocabulary_size: int) -> None:
    """With fixed scales, a convolution and its ReLU are one fast kernel."""
    reader = SimpleNamespace(get_next=partial(next, _random_inputs(vocabulary_size), None))
    quantize_static(
        file,
        file,
        reader,
        QuantFormat.QOperator,
        ["Conv", "Relu"],
        activation_type=QuantType.QUInt8,
        **_INT8,
    )
    model = onnx.load(file)
    stored = {each.name: each for each in model.graph.initializer}
    factors = {_INPUT_SCALE: _HEADROOM, _OUTPUT_SCALE: _HEADROOM, _BIAS: 1 / _HEADROOM}
    for node in (each for each in model.graph.node if each.op_type == "QLinearConv"):
        for position, factor in factors.items():
            values = to_array(tensor := stored[node.input[position]])
            tensor.CopyFrom(from_array(np.array(values * factor, values.dtype), tensor.name))
    onnx.save(model, file)


def _random_inputs(vocabulary_size: int) -> Iterator[dict[str, NDArray[np.int64]]]:
    """Passages of every length, with frequent tokens as likely as Zipf's law has them."""
    random = np.random.default_rng(0)
    for length in range(1, 256):
        ids = (vocabulary_size ** random.random((1, length))).astype(np.int64)
        yield {"ids": ids, "channel": np.array([length % len(CHANNELS)])}


def exported_weights(file: Path) -> dict[str, Tensor]:
    """The state of the network that was exported to a file, to within int8's rounding."""
    graph = onnx.load(file).graph
    stored = {each.name: torch.tensor(to_array(each)) for each in graph.initializer}
    weights = stored.copy()
    # The exporter renames the weights of most layers, but names each node for its layer.
    for node in graph.node:
        module, inputs = ".".join(node.name.split("/")[1:-1]), node.input
        if node.op_type == "QLinearConv":
            scales = stored[inputs[_KERNEL_SCALE]]
            kernel = stored[inputs[_KERNEL]].transpose(1, 2).flatten(1)
            weights[f"{module}.weight"] = kernel * scales[:, None]
            weights[f"{module}.bias"] = (
                stored[inputs[_BIAS]] * scales * stored[inputs[_INPUT_SCALE]]
            )
        elif node.op_type in ("MatMul", "MatMulInteger") and inputs[1] in stored:
            weights[f"{module}.weight"] = _as_floats(stored, inputs[1]).T
        elif node.op_type == "Gather" and inputs[0] in stored:
            weights[inputs[0].removesuffix("_quantized")] = _as_floats(stored, inputs[0])
    return weights


def _as_floats(stored: Mapping[str, Tensor], name: str) -> Tensor:
    stem = name.removesuffix("_quantized")
    if stem == name:
        return stored[name]
    return (stored[name].float() - stored[f"{stem}_zero_point"]) * stored[f"{stem}_scale"]


def restore(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
