"""The ONNX models that ship in RapidOCR's wheel.

They are run directly, a line at a time: RapidOCR's own pipeline pads batches, which costs
twice the CPU, and it does not tell where in a line each character is.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from pagemill.core.errors import SettingsError
from pagemill.documents import clock
from pagemill.documents.formats.page import Pixels

Role = Literal["det", "rec", "cls"]
Scores = NDArray[np.float32]


def run(role: Role, pixels: Pixels) -> Scores:
    """One image through the detector, the recogniser or the upside-down classifier."""
    session = _session(role)
    bgr = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR if pixels.ndim == 2 else cv2.COLOR_RGB2BGR)
    batch = bgr.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 127.5 - 1
    scores: Scores = session.run(None, {session.get_inputs()[0].name: batch})[0][0]
    return scores


@cache
def alphabet() -> list[str]:
    """The recogniser's classes. The first stands for no character."""
    characters = _session("rec").get_modelmeta().custom_metadata_map["character"]
    return ["", *characters.splitlines(), " "]


@cache
def _session(role: Role) -> Any:
    with clock.paused():
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Every input has another shape, so an arena would only grow.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(_model(role), options, ["CPUExecutionProvider"])


def _model(role: Role) -> Path | bytes:
    if role == "cls":  # It is small, and a process that needs no other is spared the import.
        return _file(role)
    from pagemill.documents.builtin.quantising import quantised

    return quantised(_file(role))


def _file(role: Role) -> Path:
    package = find_spec("rapidocr")
    if package and package.origin:
        for file in sorted(Path(package.origin).with_name("models").glob(f"*_{role}_*.onnx")):
            return file
    raise SettingsError("The built-in reader's models are missing. Reinstall pagemill.")
