# @title Set-up
# @markdown **In Colab**, `SOURCE` is jaxpool's git URL, or the path or URL of a wheel. If it is
# @markdown empty, the cell asks you to upload a wheel. From git, jaxpool installs in seconds as
# @markdown pure JAX. Tick `KERNELS` to compile its faster CPU kernels too, which takes a few
# @markdown minutes. Colab's JAX is never replaced. **In a checkout**, nothing is installed.
import importlib.metadata
import importlib.util
import re
import subprocess
import sys
import tempfile
from os import environ
from pathlib import Path

from packaging.requirements import Requirement

SOURCE = ""  # @param {type:"string"}
KERNELS = False  # @param {type:"boolean"}


def installed():
    """The folder of the jaxpool that an import would find, or None."""
    importlib.invalidate_caches()
    spec = importlib.util.find_spec("jaxpool")
    return Path(spec.origin).parent if spec and spec.origin else None


def has_kernels():
    return any(installed().rglob("libjaxpool.so"))


def upload():
    try:
        from google.colab import files
    except ImportError:
        raise RuntimeError("Fill in SOURCE with a git URL or a wheel, and run again.") from None
    print("Choose a wheel of jaxpool, which `make dist` writes. The x86_64 one has the kernels.")
    uploaded = files.upload()
    if len(uploaded) != 1:
        raise RuntimeError("Run this again and choose one wheel, or fill in SOURCE.")
    [(name, contents)] = uploaded.items()
    Path(name).write_bytes(contents)
    return name


def install(source):
    if source.endswith(".whl") and Path(source).is_file():
        # A second copy of a file gets " (1)" in its name, which pip would refuse.
        requirement = Path(tempfile.mkdtemp(), re.sub(r" ?\(\d+\)", "", Path(source).name))
        requirement.write_bytes(Path(source).read_bytes())
    elif "://" in source:
        requirement = source if source.endswith(".whl") else "git+" + source.removeprefix("git+")
    else:
        raise ValueError(f"{source!r} is neither a .whl file nor a URL, such as https://….git.")

    if source.endswith(".whl"):
        print(f"Installing {source}.")
    elif KERNELS:
        print(f"Installing {source}, and compiling its kernels. That takes a few minutes.")
    else:
        print(f"Installing {source} as pure JAX, which takes a few seconds.")
    # Without --no-deps, pip could replace JAX. Its cache cannot tell a build with kernels.
    options = ["--no-deps", "--force-reinstall", "--no-cache-dir"]
    pip = [sys.executable, "-m", "pip", "install", *options, requirement]
    settings = {"JAXPOOL_NATIVE": "1" if KERNELS else "0", "GIT_TERMINAL_PROMPT": "0"}
    run = subprocess.run(pip, env=environ | settings, capture_output=True, text=True)
    if run.returncode:
        raise RuntimeError(f"pip could not install {source}:\n{run.stderr}")
    if "jaxpool" in sys.modules:
        print("Restart the session to use it, because another jaxpool is imported already.")


def check_versions():
    for needed in map(Requirement, importlib.metadata.requires("jaxpool")):
        found = importlib.metadata.version(needed.name)
        if not needed.specifier.contains(found, prereleases=True):
            raise RuntimeError(f"jaxpool needs {needed}, but this session has {found}.")


source = SOURCE.strip()
if Path("../jaxpool/__init__.py").is_file() and Path("../notebooks").is_dir():
    sys.path.insert(0, str(Path("..").resolve()))
else:
    if not installed() or source.endswith(".whl") or (KERNELS and not has_kernels()):
        install(source or upload())
    else:
        print("jaxpool is installed already. To replace it, run `%pip uninstall -y jaxpool` first.")
    check_versions()
    kind = "with its CPU kernels" if has_kernels() else "as pure JAX, without its CPU kernels"
    print(f"jaxpool {importlib.metadata.version('jaxpool')} is ready, {kind}.")
