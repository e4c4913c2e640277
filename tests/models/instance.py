"""An instance of a bundle on the simulator, through the C API, so that its state lasts from run to run."""

import ctypes
from pathlib import Path

import numpy as np
import store
from check import Failure

DTYPES = "float16", "float32", "bfloat16", "int4", "int8", "int16", "int32", "int64", "bool", "uint8"
HEAD = [
    ("name", ctypes.c_char_p),
    ("dtype", ctypes.c_int),
    ("rank", ctypes.c_size_t),
    ("dims", ctypes.POINTER(ctypes.c_int64)),
]


class Input(ctypes.Structure):
    _fields_ = (*HEAD, ("data", ctypes.c_void_p))


class TensorInfo(ctypes.Structure):
    _fields_ = (*HEAD, ("bytes", ctypes.c_size_t))


class Instance:
    def __init__(self, regcc: Path, bundle: Path) -> None:
        self.api = ctypes.CDLL(str(regcc.parent / "tests/libsimulated-api.so"))
        self.api.regcc_instance_output.restype = ctypes.POINTER(TensorInfo)
        device, model, self.handle = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        self.call("regcc_device_open_simulator", None, ctypes.byref(device))
        self.call("regcc_model_load", device, bytes(bundle), ctypes.byref(model))
        self.call("regcc_instance_create", model, None, ctypes.byref(self.handle))

    def call(self, function: str, *arguments: object) -> None:
        error = ctypes.create_string_buffer(512)
        if getattr(self.api, function)(*arguments, error):
            raise Failure(f"{function}: {error.value.decode()}")

    def run(self, inputs: store.Tensors) -> store.Tensors:
        dense = {name: np.array(tensor, order="C") for name, tensor in inputs.items()}
        given = [
            Input(
                name.encode(),
                DTYPES.index(x.dtype.name),
                x.ndim,
                (ctypes.c_int64 * x.ndim)(*x.shape),
                x.ctypes.data,
            )
            for name, x in dense.items()
        ]
        self.call("regcc_set_inputs", self.handle, (Input * len(given))(*given), ctypes.c_size_t(len(given)))
        self.call("regcc_run", self.handle)
        outputs: store.Tensors = {}
        while found := self.api.regcc_instance_output(self.handle, ctypes.c_size_t(len(outputs))):
            info = found.contents
            y = outputs[info.name.decode()] = np.empty(info.dims[: info.rank], DTYPES[info.dtype])
            data = ctypes.c_void_p(y.ctypes.data)
            self.call("regcc_get_output", self.handle, info.name, info.dtype, data, ctypes.c_size_t(y.nbytes))
        return outputs
