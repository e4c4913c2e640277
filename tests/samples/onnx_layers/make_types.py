"""Writes the cases of integers that overflow, and of doubles that f32 would get wrong.

The expected values come from ONNX Runtime 1.32. Run it only to change a case.
"""

from typing import Any

import numpy as np
import onnx
import onnxruntime
from make import Case
from onnx import TensorProto, helper

INTEGER_TYPES = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64)


class ExactCase(Case):
    """Gives all its results in one list of int64, which a test compares exactly."""

    def evaluate(self, model: onnx.ModelProto) -> list[Any]:
        model.ir_version = 11
        return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": self.x}))

    def cast(self, value: Any, dtype: Any) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def give(self, results: list[str]) -> "ExactCase":
        flat = self.operand(np.array([-1]))
        self.add("Concat", *(self.add("Reshape", self.cast(r, np.int64), flat) for r in results), axis=0)
        return self


def arithmetic(case: ExactCase, dtype: Any) -> list[str]:
    limits = np.iinfo(dtype)
    a = case.cast("x", dtype)
    b = case.operand(np.array([limits.max, 3, limits.max - 6, 7, 100, limits.max // 2 + 2], dtype))
    ops = ("Add", "Sub", "Mul", "Div", "Mod", "Less", "GreaterOrEqual")
    results = [a, case.add("Abs", a), case.add("Sign", a), *(case.add(op, a, b) for op in ops)]
    results.append(case.cast(case.add("Mul", a, b), np.int16))
    if limits.bits < 64:  # ONNX Runtime takes this remainder in doubles
        results.append(case.add("Mod", a, b, fmod=1))
    if limits.bits != 16:
        results += [case.add("Min", a, b), case.add("Max", a, b)]
    if limits.min:
        results.append(case.add("Neg", a))
    if limits.bits >= 32:
        square = case.add("Reshape", a, np.array([3, 6, 1]))
        results += [case.add("MatMul", a, b), case.add("MatMul", a, square), case.add("MatMul", b, square)]
    if limits.bits >= 32 and limits.min:
        results += [case.add("Pow", a, dtype(3)), case.add("CumSum", a, np.int64(1))]
    return results


def integers() -> Case:
    edges = [sign * 2**bit + step for bit in (7, 15, 31) for sign, step in ((1, -1), (-1, 0), (2, -1))]
    others = [2**63 - 1, -(2**63), -1, 0, 30000, 12345, -77, 0x1234567890ABCDEF, -0x7EDCBA9876543211]
    case = ExactCase("integers", np.array(edges + others).reshape(3, 6))
    results = [result for dtype in INTEGER_TYPES for result in arithmetic(case, dtype)]
    words = case.cast("x", np.int32)
    for op in ("Sum", "Mean", "Prod", "L1", "SumSquare", "Min"):
        results += [case.add("Reduce" + op, words, np.array([1])), case.add("Reduce" + op, words)]
    results.append(case.add("Div", case.cast("x", np.int8), np.int8(-1)))
    results.append(case.add("ArgMin", case.cast("x", np.uint8), axis=1))
    halved = case.add("Div", case.cast(case.cast("x", np.uint64), np.float32), np.float32(1.5))
    results.append(case.add("Less", halved, np.float32(1e19)))
    results += [case.cast(case.cast(case.cast("x", np.int16), np.float32), t) for t in (np.int8, np.uint8)]
    return case.give(results)


def doubles() -> Case:
    case = ExactCase("doubles", np.array([1700000039, 1700000099, -1700000041, 2**52 + 1, 16777217, 0, 29]))
    x, minute = case.cast("x", np.float64), case.operand(np.float64(60))
    minutes = case.add("Div", x, minute)
    size = case.add("Abs", x)
    tenths = case.add("Range", np.float64(16777216.1), np.float64(16777216.75), np.float64(0.1))
    results = [minutes, case.add("Mod", x, minute, fmod=1), case.add("Sub", x, np.float64(1700000000.5))]
    results += [case.add(op, minutes) for op in ("Floor", "Ceil", "Round", "Neg", "Sign", "Relu", "IsNaN")]
    results += [case.add(op, x, np.float64(1700000039)) for op in ("Equal", "Greater", "LessOrEqual", "Min")]
    results += [
        case.add("Clip", x, np.float64(-1700000040), np.float64(1700000040)),
        case.add("Where", case.add("Less", x, tenths), tenths, case.add("Add", x, tenths)),
        case.add("Mul", case.add("Gather", x, np.array([4, 0])), np.float64(0.1)),
        case.add("Pow", case.add("Min", size, np.float64(16777217)), np.int64(2)),
        case.add("Pow", case.add("Mod", "x", np.int64(2**25)), np.float32(2)),
        case.add("ReduceSum", x),
        case.add("ReduceMean", x),
        case.add("ReduceMin", x),
        case.add("CumSum", x, np.int64(0)),
        case.cast(case.add("Sub", x, np.float64(1700000039)), np.bool_),
        case.cast(case.add("Sub", x, np.float64(1700000000)), np.float32),
        case.cast(case.add("Mul", size, np.float64(2049)), np.uint64),
        case.add("Div", case.cast(case.cast("x", np.float32), np.float64), minute),
        case.add(
            "Add", x, case.add("Constant", value=helper.make_tensor("c", TensorProto.DOUBLE, [], [1e9 + 1]))
        ),
    ]
    above_one = case.add("Add", size, np.float64(2))
    curves = [case.add(op, above_one) for op in ("Sqrt", "Log", "Reciprocal")]
    curves += [case.add(op, case.add("Log", above_one)) for op in ("Sin", "Cos")]
    curves.append(case.add("Exp", case.add("Reciprocal", above_one)))
    results += [case.add("Mul", curve, np.float64(1234567.891)) for curve in curves]
    return case.give(results)


if __name__ == "__main__":
    for make in (integers, doubles):
        make().write()
