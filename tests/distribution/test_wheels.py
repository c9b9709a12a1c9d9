"""What the files of a release hold, and that each wheel runs."""

import os
import pickle
import re
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SAMPLE_CALLS = Path(__file__).with_name("sample_calls.py")
LIBRARY = "jaxpool/_src/backends/native/libjaxpool.so"
each_processor = pytest.mark.parametrize("processor", ["x86_64", "aarch64"])


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def tracked(*paths):
    return set(output("git", "ls-files", *paths, cwd=ROOT).splitlines())


@pytest.mark.parametrize("kind", ["pure", "x86_64", "aarch64"])
def test_a_wheel_holds_the_package_and_nothing_else(release, kind):
    with zipfile.ZipFile(release[kind]) as wheel:
        names = {name for name in wheel.namelist() if not re.search(r"/$|\.dist-info/", name)}
    assert names == tracked("jaxpool") | (set() if kind == "pure" else {LIBRARY})


def test_the_source_distribution_holds_all_that_builds_tests_and_documents(release):
    with tarfile.open(release["source"]) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert tracked(":!.ci", ":!.gitignore") - names == set()


@each_processor
def test_auditwheel_accepts_the_tag(release, processor):
    shown = " ".join(output("auditwheel", "show", release[processor]).split())
    [glibc] = re.findall(rf'consistent with .*? tag: "manylinux_2_(\d+)_{processor}"', shown)
    assert int(glibc) <= 27
    assert f"manylinux_2_{glibc}_{processor}" in release[processor].name


@each_processor
def test_the_library_keeps_its_cxx_runtime_to_itself(release, processor, tmp_path):
    with zipfile.ZipFile(release[processor]) as wheel:
        library = wheel.extract(LIBRARY, tmp_path)
    exported = output("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert "jaxpool_handler" in exported
    assert [name for name in exported if not name.startswith("jaxpool_")] == []


def sample(python, implementation, folder, **variables):
    command = [python, SAMPLE_CALLS, implementation, "report"]
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)
    report = pickle.loads((folder / "report").read_bytes())
    assert report["library"].is_relative_to(folder), "another jaxpool than the wheel's ran"
    return report


def sample_here(wheel, implementation, folder):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", folder, wheel], check=True)
    return sample(sys.executable, implementation, folder, PYTHONPATH=str(folder))


@pytest.fixture(scope="module")
def on_x86(release, tmp_path_factory):
    return sample_here(release["x86_64"], "native", tmp_path_factory.mktemp("x86_64"))


def assert_agree(results, expected):
    for name, arrays in expected.items():
        for got, wanted in zip(*map(jax.tree.leaves, (results[name], arrays)), strict=True):
            assert got.dtype == wanted.dtype, name
            np.testing.assert_allclose(
                got.astype("d"), wanted.astype("d"), 1e-5, 1e-6, err_msg=name
            )


def test_the_x86_wheel_agrees_with_the_pure_one(release, on_x86, tmp_path):
    assert_agree(on_x86["results"], sample_here(release["pure"], "xla", tmp_path)["results"])
    assert "jaxpool kernel:" in on_x86["refusal"]


def test_the_x86_wheel_picks_the_best_instruction_set_that_linux_reports(on_x86):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl", "bmi2"},
        "avx2": {"avx2", "f16c"},
        "baseline": set(),
    }
    assert on_x86["instruction set"] == next(name for name in needs if needs[name] <= flags)


def test_the_arm_wheel_agrees_with_the_x86_one_under_emulation(release, on_x86, tmp_path):
    install = [ROOT / "tools/arm_python.sh", tmp_path, release["aarch64"]]
    subprocess.run(install, env=os.environ | {"PYTHON": sys.executable}, check=True)
    on_arm = sample(tmp_path / "python", "native", tmp_path)
    assert_agree(on_arm["results"], on_x86["results"])
    assert "jaxpool kernel:" in on_arm["refusal"]


def test_the_kernels_compile_and_link_for_macos_on_arm(release, tmp_path):
    # Nothing here can run the result, so it is not optimised, and never reaches dist/.
    settings = {
        "JAXPOOL_NATIVE": "1",
        "CXX": "python-zig c++ -target aarch64-macos",
        "CXXFLAGS": "-O0 -g0 -fno-sanitize=undefined",
    }
    pip = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation"]
    command = [*pip, "--no-cache-dir", release["source"]]
    subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
    [path] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        library = wheel.read(LIBRARY)
    mach_o, arm64, dynamic_library = 0xFEEDFACF, 0x0100000C, 6
    assert struct.unpack_from("<II4xI", library) == (mach_o, arm64, dynamic_library)
    assert b"_jaxpool_handler\0" in library
