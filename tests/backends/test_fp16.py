import os
import shutil

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from tachygraph import BackendError, probes
from tachygraph.backends import fp16
from tachygraph.backends.onnxruntime import onnxruntime
from tachygraph.bundle import Bundle
from tachygraph.parity import compare
from tachygraph.tasks import TASKS


def parity(bundle, session):
    signature = bundle.manifest.signature
    pairs = [
        (
            expected,
            signature.unpad(rows, dict(zip(expected, session.run([*expected], signature.pad(rows)), strict=True))),
        )
        for rows, expected in probes.load(bundle)
    ]
    return compare(signature.outputs, pairs, "fp16")


@pytest.mark.parametrize("task", TASKS)
def test_every_task_keeps_parity(tiny_bundle, task):
    bundle = Bundle.open(tiny_bundle(task))
    data = fp16.serialize(bundle)
    model = onnx.load_from_string(data)
    onnx.checker.check_model(model, full_check=True)
    assert not model.functions and not any(node.domain for node in model.graph.node)
    kept = sum(len(each.raw_data) for each in model.graph.initializer if each.data_type == TensorProto.FLOAT)
    assert kept < 0.01 * len(data)
    assert TensorProto.FLOAT16 not in [
        port.type.tensor_type.elem_type for port in (*model.graph.input, *model.graph.output)
    ]
    result = parity(bundle, onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"]))
    assert result.passed and result.relative_error > 1e-5, result


def test_a_bundle_of_hard_links(tiny_bundle, tmp_path):
    expected = fp16.serialize(Bundle.open(tiny_bundle("entities")))
    linked = shutil.copytree(
        shutil.copytree(tiny_bundle("entities"), tmp_path / "a"), tmp_path / "b", copy_function=os.link
    )
    assert fp16.serialize(Bundle.open(linked)) == expected


def converted(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(v), name) for name, v in weights.items())
    model = fp16.convert(model, {})
    onnx.checker.check_model(model, full_check=True)
    return ReferenceEvaluator(model)  # It rounds after every operator, which ONNX Runtime's CPU provider does not.


def test_angles_that_follow_from_shapes_keep_their_digits():
    session = converted(
        """g (float[n] x) => (float[n] y) {
            zero = Constant <value_int = 0> ()
            one = Constant <value_int = 1> ()
            count = Size(x)
            range = Range(zero, count, one)
            places = Cast <to = 1> (range)
            angles = Mul(places, rate)
            sines = Sin(angles)
            y = Mul(x, sines)
        }""",
        rate=0.7498942,
    )
    (y,) = session.run(None, {"x": np.ones(512, np.float32)})
    np.testing.assert_allclose(y, np.sin(np.arange(512) * 0.7498942), atol=1e-3)


def test_an_infinite_mask_becomes_finite_and_probabilities_stay_fp32():
    session = converted(
        """g (float[n] x, int64[n] mask) => (float[n] y) {
            shut = Cast <to = 1> (mask)
            lowest = Constant <value_float = -3.4e38> ()
            bias = Mul(shut, lowest)
            scores = Add(x, bias)
            y = Softmax(scores)
        }"""
    )
    (y,) = session.run(None, {"x": np.float32([10, 0, -100]), "mask": np.array([0, 0, 1])})
    np.testing.assert_allclose(y, [1 - 4.53979e-5, 4.53979e-5, 0], rtol=1e-5)


def test_a_subgraph_reads_the_converted_values_around_it():
    session = converted(
        """g (float[n] x, bool which) => (float[n] y) {
            double = Add(x, x)
            y = If <
                then_branch = a () => (float[n] p) { half = Constant <value_float = 0.5> () p = Mul(double, half) },
                else_branch = b () => (float[n] q) { q = Mul(double, gain) }
            > (which)
        }""",
        gain=3,
    )
    assert [session.run(None, {"x": np.float32([2]), "which": np.array(w)})[0][0] for w in (True, False)] == [2, 12]


def test_a_weight_too_large_is_refused():
    with pytest.raises(BackendError, match="does not fit FP16"):
        converted("g (float[n] x) => (float[n] y) { y = Mul(x, w) }", w=[1e5])
