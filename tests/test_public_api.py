"""The names and signatures that users rely on, and what importing them costs."""

import inspect
import pickle
import re
import subprocess
import sys

import jedi
import numpy as np
import pytest

import jaxpool

GEOMETRY = "kernel_size, stride=None, padding=0, *, dilation=1, ceil_mode=False"
WINDOW = f"{GEOMETRY}, padding_mode=None"
LAYOUT = "layout=None, implementation=None"
COMMON = f"axis=None, {LAYOUT}"
DIVISOR = "count_include_pad=True, divisor_override=None"
BOUNDS = "output_min=None, output_max=None"
QUANT = f"zero_point, scale=None, output_scale=None, output_zero_point=None, {BOUNDS}, emulate=None"
FAKE = "dtype, " + QUANT.replace(" scale=None", " scale")
SEGMENTS = "x, segment_ids, num_segments, *"
BOXES = "x, boxes, output_size, *, batch_indices=None, spatial_scale=1.0"
FRACTIONAL = "x, kernel_size, output_size, *, key=None, samples=None"

RANKED = {
    "max_pool": f"x, {WINDOW}, mask=None",
    "max_pool_with_indices": f"x, {WINDOW}, mask=None",
    "min_pool": f"x, {WINDOW}, mask=None",
    "sum_pool": f"x, {WINDOW}, mask=None",
    "avg_pool": f"x, {WINDOW}, {DIVISOR}, {BOUNDS}, mask=None, weights=None",
    "lp_pool": f"x, p, {WINDOW}, mask=None",
    "max_unpool": "values, indices, *, output_size",
    "adaptive_avg_pool": "x, output_size, *",
    "adaptive_max_pool": "x, output_size, *",
    "adaptive_max_pool_with_indices": "x, output_size, *",
    "global_avg_pool": "x, *, keepdims=False, mask=None, weights=None",
    "global_max_pool": "x, *, keepdims=False, mask=None",
    "fractional_max_pool": FRACTIONAL,
    "fractional_max_pool_with_indices": FRACTIONAL,
    "quantized_avg_pool": f"x, {GEOMETRY}, {DIVISOR}, {QUANT}",
    "fake_quantized_avg_pool": f"x, {GEOMETRY}, {DIVISOR}, {FAKE}",
    "fake_quantized_adaptive_avg_pool": f"x, output_size, *, {FAKE}",
    "blur_pool": "x, kernel_size=3, stride=2, padding=None, *, coefficients=None, "
    "padding_mode='reflect'",
    "median_pool": f"x, {WINDOW}, mask=None",
    "moments_pool": f"x, {WINDOW}, correction=0, mask=None",
    "global_moments_pool": "x, *, correction=0, keepdims=False, mask=None, weights=None",
    "global_gem_pool": "x, p=3.0, *, eps=1e-06, keepdims=False, mask=None",
    "segment_avg_pool": f"{SEGMENTS}, weights=None",
    "segment_sum_pool": f"{SEGMENTS}, weights=None",
    "segment_max_pool": SEGMENTS,
    "segment_max_pool_with_indices": SEGMENTS,
    "segment_min_pool": SEGMENTS,
    "segment_moments_pool": f"{SEGMENTS}, correction=0, weights=None",
    "segment_softmax": SEGMENTS,
    "quantized_adaptive_avg_pool": f"x, output_size, *, {QUANT}",
}


def with_rank(name, rank):
    stem, indices, _ = name.partition("_with_indices")
    return f"{stem}{rank}d{indices}"


FIXED = {with_rank(name, rank): (name, rank) for name in RANKED for rank in (1, 2, 3)}
SIGNATURES = {
    "quantize": "x, scale, zero_point, dtype",
    "fake_quantize": "x, scale, zero_point, dtype",
    "roi_align": f"{BOXES}, sampling_ratio=-1, aligned=False, {LAYOUT}",
    "multiscale_roi_align": "features, boxes, output_size, *, spatial_scales, levels=None, "
    "canonical_scale=224, canonical_level=4, batch_indices=None, sampling_ratio=-1, "
    f"aligned=False, {LAYOUT}",
    "roi_max_pool": f"{BOXES}, {LAYOUT}",
    "dequantize": "x, scale, zero_point",
    "pooled_size": f"input_size, {GEOMETRY}",
    "default_implementation": "name",
    "explain": "function, /, *args, **kwargs",
    **{name: f"{start}, {COMMON}" for name, start in RANKED.items()},
    **{fixed: f"{RANKED[name]}, {COMMON}" for fixed, (name, _) in FIXED.items()},
}


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert not done.stderr
    return done.stdout


def test_the_namespace_holds_exactly_these_names():
    names = {*SIGNATURES, "Int", "Moments", "OutputSize", "Padding", "PerAxis"}
    assert sorted(jaxpool.__all__) == sorted(names)
    assert {name for name in vars(jaxpool) if not name.startswith("_")} - {"compat"} == names


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature_name_and_pickle(name):
    function = getattr(jaxpool, name)
    parameters = inspect.signature(function).parameters.values()
    assert all(parameter.annotation is not parameter.empty for parameter in parameters)
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert str(bare) == f"({SIGNATURES[name]})"
    assert (function.__module__, function.__name__) == ("jaxpool", name)
    assert "Examples:" in function.__doc__
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_docstring_describes_every_argument_by_itself(name):
    function = getattr(jaxpool, name)
    arguments = inspect.getdoc(function).split("Args:\n")[1].split("\n\n")[0]
    described = re.findall(r"^    \**(\w+): ", arguments, re.MULTILINE)
    assert described == list(inspect.signature(function).parameters)
    assert not re.search(r"\b[Aa]s in `", function.__doc__)


def test_an_editor_shows_hover_text_for_fixed_rank_names(pytestconfig):
    project = jedi.Project(pytestconfig.rootpath)
    for fixed, (name, _) in FIXED.items():
        [found] = jedi.Script(f"import jaxpool\njaxpool.{fixed}", project=project).help(2, 10)
        assert found.docstring(raw=True) == inspect.getdoc(getattr(jaxpool, name))


@pytest.mark.parametrize("fixed", FIXED)
def test_a_fixed_rank_name_has_its_rank_and_function(fixed):
    name, rank = FIXED[fixed]
    function = getattr(jaxpool, fixed)
    assert inspect.unwrap(function) is inspect.unwrap(getattr(jaxpool, name))
    parameters = inspect.signature(function).parameters.values()
    required = {p.name: 1 for p in parameters if p.default is p.empty}
    if "x" in required:
        required["x"] = np.uint8(1) if name.startswith("quantized") else np.float32(1)
    if "dtype" in required:
        required["dtype"] = np.uint8
    with pytest.raises(ValueError, match=rf"^{fixed}: .* at least {rank + 1} axes"):
        function(**required)


@pytest.mark.quick
def test_importing_starts_no_back_end():
    script = """
import sys
import jax
before = {name.partition(".")[0] for name in sys.modules}
import jaxpool
jaxpool.pooled_size((8, 8), 2)
# JAX refuses this setting once a back end has started.
jax.config.update("jax_num_cpu_devices", 3)
added = {name.partition(".")[0] for name in sys.modules} - before - sys.stdlib_module_names
print(len(jax.devices("cpu")), sorted(added))
"""
    assert python("-c", script) == "3 ['jaxpool']\n"


def test_mypy_sees_the_signatures_of_fixed_rank_names(tmp_path, pytestconfig):
    program = """
import jaxpool
jaxpool.max_pool2d(1.0, 3, stride=(2, 2), padding="SAME")
jaxpool.max_pool2d(1.0, 3, strides=2)
jaxpool.avg_pool3d(1.0, 2.5)
reveal_type(jaxpool.max_pool1d_with_indices(1.0, 2))
"""
    # Reading JAX's own types would take most of a minute, and adds nothing here.
    settings = tmp_path / "mypy.ini"
    settings.write_text(
        "[mypy]\nfollow_imports = silent\n[mypy-jax.*,jaxlib.*]\nfollow_imports = skip\n"
    )
    options = "--config-file", settings, "--cache-dir", tmp_path
    report = python("-m", "mypy", *options, "-c", program, cwd=pytestconfig.rootpath)
    assert "<string>:3:" not in report
    assert '<string>:4: error: Unexpected keyword argument "strides"' in report
    assert "<string>:5: error: Argument 2" in report
    assert '<string>:6: note: Revealed type is "tuple[' in report
