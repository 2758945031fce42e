"""Conversion of DINOv2-small's safetensors weights to an ONNX graph."""

from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
from onnx import NodeProto, TensorProto, helper, numpy_helper

from visword.errors import ViswordError
from visword.numerics.arrays import FloatArray, NumericArray

LAYER_COUNT = 12
HEAD_COUNT = 6
_CONTRIB_DOMAIN = "com.microsoft"  # onnxruntime's fused operators
_OPSET_VERSION = 18
_IR_VERSION = 9
_INT7_MAX = 63  # with 8-bit weights, AVX2's multiply-add saturates and results depend on the processor
_PATCH_PROJECTION = "embeddings.patch_embeddings.projection"


def build_graph(
    weights_path: Path, hidden_size: int, *, grid: int, output_layers: tuple[int, ...], quantize: bool
) -> bytes:
    """Return a serialized model whose input `patches` has shape (1, grid², 14 × 14 × 3).

    Args:
        weights_path: The safetensors file.
        hidden_size: The token length that the weights must have.
        grid: Patches per side.
        output_layers: Layers, counted from 1, whose normalized tokens are outputs. The final class token follows them.
        quantize: Whether linear layers use dynamic int8 quantization.
    """
    try:
        tensors = {key: array.astype(np.float32) for key, array in safetensors.numpy.load_file(weights_path).items()}
        token_length = tensors["embeddings.cls_token"].shape[-1]
    except Exception as error:  # safetensors has its own exception types
        raise ViswordError(f"{weights_path} does not hold the weights of facebook/dinov2-small ({error})") from error
    if token_length != hidden_size or "embeddings.register_tokens" in tensors:
        raise ViswordError(f"{weights_path} is another variant of DINOv2; export it to ONNX and use the onnx extractor")
    builder = _GraphBuilder(tensors, hidden_size, quantize)
    tokens = builder.add_embedding(grid)
    outputs = []
    for layer in range(1, LAYER_COUNT + 1):
        tokens = builder.add_block(tokens, f"encoder.layer.{layer - 1}.", class_token_only=layer == LAYER_COUNT)
        if layer in (*output_layers, LAYER_COUNT):
            outputs.append(builder.add_layer_norm(tokens, tensors["layernorm.weight"], tensors["layernorm.bias"]))
    return builder.serialize(grid, outputs)


class _GraphBuilder:
    """Each `add_*` method appends nodes, and returns the name of their output."""

    def __init__(self, tensors: dict[str, NumericArray], hidden_size: int, quantize: bool) -> None:
        self._tensors = tensors
        self._hidden_size = hidden_size
        self._quantize = quantize
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_embedding(self, grid: int) -> str:
        size = self._hidden_size
        positions = self._tensors["embeddings.position_embeddings"][0]
        trained_grid = round((len(positions) - 1) ** 0.5)
        planes = positions[1:].T.reshape(size, trained_grid, trained_grid)
        resized = np.stack(
            [cv2.resize(plane, (grid, grid), interpolation=cv2.INTER_CUBIC).ravel() for plane in planes], axis=1
        )
        projection = self._tensors[f"{_PATCH_PROJECTION}.weight"].transpose(2, 3, 1, 0).reshape(-1, size)
        projected = self._add_node("MatMul", "patches", projection)
        patch_tokens = self._add_node("Add", projected, resized + self._tensors[f"{_PATCH_PROJECTION}.bias"])
        return self._add_node("Concat", self._tensors["embeddings.cls_token"] + positions[0], patch_tokens, axis=1)

    def add_block(self, x: str, prefix: str, *, class_token_only: bool) -> str:
        size = self._hidden_size
        projections = [f"{prefix}attention.attention.{name}" for name in ("query", "key", "value")]
        packed = self._add_normalized_linear(x, f"{prefix}norm1", projections)
        query, key, value = (self._add_slice(packed, 2, index * size, (index + 1) * size) for index in range(3))
        if class_token_only:
            x, query = self._add_slice(x, 1, 0, 1), self._add_slice(query, 1, 0, 1)
        attention = self._add_node(
            "MultiHeadAttention", query, key, value, num_heads=HEAD_COUNT, domain=_CONTRIB_DOMAIN
        )
        x = self._add_residual(x, attention, f"{prefix}attention.output.dense", f"{prefix}layer_scale1")
        hidden = self._add_normalized_linear(x, f"{prefix}norm2", [f"{prefix}mlp.fc1"])
        activated = self._add_node("Gelu", hidden, domain=_CONTRIB_DOMAIN)
        return self._add_residual(x, activated, f"{prefix}mlp.fc2", f"{prefix}layer_scale2")

    def add_layer_norm(self, x: str, gain: FloatArray, bias: FloatArray) -> str:
        return self._add_node("LayerNormalization", x, gain, bias, epsilon=1e-6)

    def serialize(self, grid: int, outputs: list[str]) -> bytes:
        patch_length = self._tensors[f"{_PATCH_PROJECTION}.weight"][0].size
        graph = helper.make_graph(
            self._nodes,
            "dinov2",
            [helper.make_tensor_value_info("patches", TensorProto.FLOAT, [1, grid * grid, patch_length])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, self._hidden_size]) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET_VERSION), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()

    def _add_node(
        self, operator: str, *inputs: str | NumericArray, domain: str | None = None, **attributes: float
    ) -> str:
        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                self._constants.append(numpy_helper.from_array(np.ascontiguousarray(value), f"c{len(self._constants)}"))
            names.append(value if isinstance(value, str) else self._constants[-1].name)
        node = helper.make_node(operator, names, [f"n{len(self._nodes)}"], domain=domain)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self._nodes.append(node)
        return node.output[0]

    def _add_slice(self, x: str, axis: int, start: int, stop: int) -> str:
        return self._add_node("Slice", x, *(np.array([value], np.int64) for value in (start, stop, axis)))

    def _add_linear(self, x: str, weight: FloatArray, bias: FloatArray) -> str:
        if not self._quantize:
            return self._add_node("Add", self._add_node("MatMul", x, weight.T), bias)
        scale = np.abs(weight).max(axis=1) / _INT7_MAX + np.float32(1e-12)
        quantized = np.rint(weight.T / scale).astype(np.int8)
        return self._add_node("DynamicQuantizeMatMul", x, quantized, scale, "", bias, domain=_CONTRIB_DOMAIN)

    def _add_normalized_linear(self, x: str, norm: str, layers: list[str]) -> str:
        gain, shift = self._tensors[f"{norm}.weight"], self._tensors[f"{norm}.bias"]
        weight, bias = (
            np.concatenate([self._tensors[f"{layer}.{name}"] for layer in layers]) for name in ("weight", "bias")
        )
        # Folding the square root of the gain into the weights equalizes the activations' range, as in SmoothQuant.
        smoothing = np.sqrt(np.abs(gain) + np.float32(1e-3))
        return self._add_linear(self.add_layer_norm(x, gain / smoothing, shift / smoothing), weight * smoothing, bias)

    def _add_residual(self, x: str, branch: str, layer: str, layer_scale: str) -> str:
        scale = self._tensors[f"{layer_scale}.lambda1"]
        weight, bias = self._tensors[f"{layer}.weight"], self._tensors[f"{layer}.bias"]
        return self._add_node("Add", x, self._add_linear(branch, weight * scale[:, None], bias * scale))
