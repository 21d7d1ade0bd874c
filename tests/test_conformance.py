"""The kit catches planted faults with the right check, passes sound ops, and reports usefully."""

import shlex
import subprocess
import sys

import numpy as np
import pytest
from planted_faults import FAULTY, SOUND

import runtime as rt
from runtime import conformance
from runtime.conformance import CHECKS, check, devices, table
from runtime.conformance.__main__ import main
from runtime.plugin import elementwise

OPS = {op.name: op for op in [*SOUND, *[op for _, op in FAULTY]]}
SCRIPT = """
import numpy as np
import runtime as rt
from runtime.plugin import elementwise

good = elementwise("good", np.sin, [lambda x, out: rt.cos(x)])
bad = elementwise("bad", np.cos, [lambda x, out: rt.sin(x)])
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "my_ops.py").write_text(SCRIPT)
    return str(tmp_path / "my_ops.py")


@pytest.mark.parametrize(("name", "op"), FAULTY, ids=[op.name for _, op in FAULTY])
def test_a_planted_fault_is_caught_by_the_right_check(name, op):
    assert check(op, only=name).failed == [name]


@pytest.mark.parametrize("op", SOUND, ids=lambda op: op.name)
def test_a_sound_op_passes(op):
    report = check(op, device="cpu")
    assert report.ok, report


@pytest.mark.parametrize(
    "name",
    ["abs_by_quotient", "truncated_quotient", "concat_unknown_first_only", "wrong_at_kink"],
)
def test_a_narrow_fault_fails_no_other_check(name):
    expected = [check for check, op in FAULTY if op.name == name]
    assert check(OPS[name], device="cpu").failed == expected


def test_a_failure_shows_the_smallest_input_and_both_values():
    failure = check(OPS["cos_without_minus"], only="derivatives")["derivatives"].failure
    x = eval(failure.input, {"cos_without_minus": lambda x: x, "float64": np.array})
    assert x.shape == (1,)
    assert float(failure.expected) == pytest.approx(-np.sin(x[0]))
    assert float(failure.actual) == pytest.approx(np.sin(x[0]))


@pytest.mark.parametrize("name", ["off_by_1e_4", "mixes_the_batch", "nothing_to_compare"])
def test_the_line_in_a_failure_reproduces_it(name):
    report = check(OPS[name], seed=7)
    result = report[report.failed[0]]
    again = eval(result.failure.reproduce, {"runtime": rt, name: OPS[name]})
    assert again.results == (result,)


def test_the_seed_chooses_the_samples():
    op = OPS["wrong_in_float32"]
    assert check(op, seed=3) == check(op, seed=3)
    assert len({check(op, seed=seed)["values"].failure.input for seed in range(4)}) > 1


def test_each_skip_has_its_reason():
    op = elementwise("excused", np.sin, [lambda x, out: rt.cos(x)], skip={"tails": "my reason"})
    report = check(op)
    assert [result.check for result in report.results] == list(CHECKS)
    skips = [result.reason for result in report.results if result.status == "skip"]
    assert "my reason" in skips
    assert all(reason and reason in str(report) and reason in table([report]) for reason in skips)


def test_an_op_that_skips_everything_fails():
    report = check(elementwise("evasive", np.sin, skip=dict.fromkeys(CHECKS, "no")))
    assert not report.ok
    assert "nothing was compared" in str(report)


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="expected an op"):
        check(np.sin)
    with pytest.raises(ValueError, match="no check is named 'valuse'"):
        check(rt.ops.sin, only="valuse")
    with pytest.raises(ValueError, match="the device is 'tpu'"):
        check(rt.ops.sin, device="tpu")


def test_asking_for_a_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(devices, "why_no_gpu", lambda: "there is no CUDA device")
    assert check(rt.ops.sin)["cuda"].reason == "there is no CUDA device"
    with pytest.raises(RuntimeError, match="no CUDA device"):
        check(rt.ops.sin, device="cuda")


@pytest.mark.skipif(bool(devices.why_no_gpu()), reason="needs a GPU")
@pytest.mark.parametrize(("expression", "ok"), [("sin(x)", True), ("sin(x) * (T)1.001", False)])
def test_the_gpu_is_compared_with_the_cpu(expression, ok):
    op = elementwise("on_gpu", lambda x: np.sin(x), [lambda x, out: rt.cos(x)], cuda=expression)
    assert check(op, device="cuda")["cuda"].status == ("pass" if ok else "fail")


def test_the_command_line_tells_by_its_status(script, capsys):
    assert main([script, "--op", "good"]) == 0
    assert main([script]) == 1
    assert "1 of 2 op(s) conform" in capsys.readouterr().out
    for arguments in (["no_such_plugin"], [script, "--op", "absent"]):
        with pytest.raises(SystemExit, match="2"):
            main(arguments)


def test_the_command_in_a_failure_reproduces_it(script, capsys):
    main([script, "--seed", "5"])
    first = capsys.readouterr().out
    line = next(line for line in first.splitlines() if "reproduce:" in line)
    assert main(shlex.split(line.partition("runtime.conformance ")[2])) == 1
    assert capsys.readouterr().out.partition("FAIL bad")[2].strip() in first


def test_pytest_runs_a_plugin(script, tmp_path):
    plugin = f"{conformance.__name__}.pytest_plugin"
    command = [sys.executable, "-m", "pytest", "-p", plugin, f"--runtime-plugin={script}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "1 failed, 1 passed" in done.stdout, done.stdout + done.stderr
    assert "FAIL bad, derivatives" in done.stdout
