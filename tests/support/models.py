"""A minimal ONNX model."""

import onnx
from onnx import helper


def write_pooling_model(path):
    """Write a model that averages a (1, 3, 32, 32) input to a (1, 3, 4, 4) feature map."""
    node = helper.make_node("AveragePool", ["in"], ["out"], kernel_shape=[8, 8], strides=[8, 8])
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 3, side, side])]
        for name, side in (("in", 32), ("out", 4))
    )
    graph = helper.make_graph([node], "pool", inputs, outputs)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), path)
