"""Rewrites a PP-OCR model so that most of its arithmetic is on 8-bit integers.

ONNX Runtime's own quantiser makes convolutions slower unless it is calibrated on sample pages.
Nearly all the work is in 1x1 convolutions, which are matrix products, and for those the runtime
has a fast kernel that finds the range of each input as it runs.
"""

from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray


def _schema() -> Any:
    """ONNX's message classes alone. Importing its whole package costs each process a second."""
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    if not spec or not spec.loader:
        raise ImportError("onnx is missing")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


if TYPE_CHECKING:
    import onnx
else:
    onnx = _schema()

_RUNTIME = "com.microsoft"
_MIXER = ["Conv", "Add", "Div", "Erf", "Add", "Mul", "Mul", "Conv", "Add"]
"""Two 1x1 convolutions with a GELU between them."""
_CLASSIFIER = ["MatMul", "Add", "Softmax"]
_LARGEST_WEIGHT = 63
"""Seven bits, because sums of larger products overflow on x86 processors without VNNI."""


def quantised(file: Path) -> bytes:
    """The model in that file, quantised, and taking images of any height."""
    model = onnx.ModelProto.FromString(file.read_bytes())
    graph = _Graph(model.graph)
    rest, nodes = _without_copies(model.graph), []
    while rest:
        operations = [node.op_type for node in rest[: len(_MIXER)]]
        if operations == _MIXER:
            taken, made = len(_MIXER), graph.mixer(rest[: len(_MIXER)])
        elif operations[:3] == _CLASSIFIER:
            taken, made = 2, [graph.product(rest[0].input[0], rest[0], rest[1], rest[1].output[0])]
        elif operations[0] == "AveragePool":
            taken, made = 1, _pool_of_any_height(rest[0])
        else:
            taken, made = 1, rest[:1]
        nodes += made
        rest = rest[taken:]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.graph.ClearField("value_info")
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "rows"
    model.opset_import.add(domain=_RUNTIME, version=1)
    return bytes(model.SerializeToString())


class _Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._weights = {tensor.name: tensor for tensor in graph.initializer}

    def mixer(self, nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
        result = nodes[-1].output[0]
        turned, wide, active, narrow = (f"{result}/{step}" for step in range(4))
        return [
            _node("Transpose", nodes[0].input[:1], [turned], perm=[0, 2, 3, 1]),
            self.product(turned, nodes[0], nodes[1], wide),
            _node("Gelu", [wide], [active], domain=_RUNTIME),
            self.product(active, nodes[-2], nodes[-1], narrow),
            _node("Transpose", [narrow], [result], perm=[0, 3, 1, 2]),
        ]

    def product(
        self, source: str, multiply: onnx.NodeProto, add: onnx.NodeProto, result: str
    ) -> onnx.NodeProto:
        """One quantised node for a product and the bias that is added to it."""
        weights, bias = (self._values(node.input[1]) for node in (multiply, add))
        matrix = weights[:, :, 0, 0].T if multiply.op_type == "Conv" else weights
        scales = np.maximum(abs(matrix).max(axis=0), 1e-9) / _LARGEST_WEIGHT
        inputs = [
            source,
            self._constant(f"{result}/weights", np.round(matrix / scales).astype(np.int8)),
            self._constant(f"{result}/scales", scales),
            "",
            self._constant(f"{result}/bias", bias.ravel()),
        ]
        return _node("DynamicQuantizeMatMul", inputs, [result], domain=_RUNTIME)

    def _values(self, name: str) -> NDArray[np.float32]:
        tensor = self._weights[name]
        return np.frombuffer(tensor.raw_data, "<f4").reshape(tensor.dims)

    def _constant(self, name: str, values: NDArray[np.generic]) -> str:
        kind = onnx.TensorProto.INT8 if values.dtype == np.int8 else onnx.TensorProto.FLOAT
        data = values.tobytes()
        self._graph.initializer.add(name=name, data_type=kind, dims=values.shape, raw_data=data)
        return name


def _node(
    operation: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    domain: str = "",
    **lists: list[int],
) -> onnx.NodeProto:
    node = onnx.NodeProto(op_type=operation, input=inputs, output=outputs, domain=domain)
    for name, values in lists.items():
        node.attribute.add(name=name, type=onnx.AttributeProto.INTS, ints=values)
    return node


def _without_copies(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes, less the `Identity` nodes that the model's exporter left between them."""
    originals: dict[str, str] = {}
    nodes = []
    for node in graph.node:
        node.input[:] = [originals.get(name, name) for name in node.input]
        if node.op_type == "Identity" and node.output[0] != graph.output[0].name:
            originals[node.output[0]] = node.input[0]
        else:
            nodes.append(node)
    return nodes


def _pool_of_any_height(pool: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The recogniser averages over all its rows, but was exported for a fixed number of them."""
    row = f"{pool.output[0]}/row"
    return [
        _node("ReduceMean", pool.input, [row], axes=[2]),
        _node("AveragePool", [row], pool.output, kernel_shape=[1, 2], strides=[1, 2]),
    ]
