"""Make an exported detector compute in 8 bits, which is about four times as quick."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization

from scope_daemon.arrays import Floats


class _Tiles(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, tiles: Iterable[Floats]) -> None:
        self._feeds = ({"planes": tile[None]} for tile in tiles)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def quantised(model: onnx.ModelProto, tiles: Iterable[Floats]) -> onnx.ModelProto:
    """The hidden convolutions, each with the range that it has on an average one of `tiles`."""
    rectified = {node.input[0]: node for node in model.graph.node if node.op_type == "Relu"}
    hidden = [n for n in model.graph.node if n.op_type == "Conv" and n.output[0] in rectified]
    # It advises, on the root logger, steps that the exporter has already taken.
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder) / "model.onnx")
        quantization.quantize_static(
            path,
            path,
            _Tiles(tiles),
            quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu"],
            nodes_to_quantize=[n.name for own in hidden for n in (own, rectified[own.output[0]])],
            per_channel=True,
            # With weights of 7 bits, processors without VNNI give the same sums.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},
        )
        logging.disable(logging.NOTSET)
        return onnx.load(path)
