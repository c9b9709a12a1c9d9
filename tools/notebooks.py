"""Copies set_up_cell.py into every notebook, with the address that jaxpool is installed from."""

import argparse
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

CELL = Path(__file__).with_name("set_up_cell.py")
FOLDER = Path(__file__).parents[1] / "notebooks"
COLAB = "https://colab.research.google.com"
BADGE = f"\n\n[![Open in Colab]({COLAB}/assets/colab-badge.svg)]"
# A repository, and perhaps a branch or tag: after an @ as pip has it, or as a browser shows it.
GITHUB = re.compile(
    r"(?:(?:https?|ssh)://)?(?:git@|www\.)?github\.com[:/]"
    r"(?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?/?(?:(?:@|/tree/)(?P<ref>[\w./-]+?)/?)?",
    re.IGNORECASE,
)


def public_address(text: str) -> str:
    """The URL that Colab can fetch without a key, or "" for none."""
    address = text.strip().removeprefix("git+")
    if found := GITHUB.fullmatch(address):
        ref = f"@{found['ref']}" if found["ref"] else ""
        return f"https://github.com/{found['repository']}.git{ref}"
    if address and not re.fullmatch(r"(https?|git|file)://[^\s\"\\]+", address):
        raise argparse.ArgumentTypeError(f"{text!r} is not a public git URL, such as https://….git")
    if "@" in urlsplit(address).netloc:
        raise argparse.ArgumentTypeError("the URL has a user or a token, which would be published")
    return address


def write(path: Path, address: str | None) -> None:
    """With `address` None, the notebook keeps the one that it has."""
    notebook = json.loads(path.read_text("utf-8"))
    title, set_up = notebook["cells"][:2]
    if address is None:
        address = "".join(re.findall(r'^SOURCE = "(.*?)"', "".join(set_up["source"]), re.MULTILINE))
    code = CELL.read_text("utf-8").strip().replace('SOURCE = ""', f'SOURCE = "{address}"')
    set_up["source"] = code.splitlines(keepends=True)

    text = "".join(title["source"]).partition(BADGE)[0]
    if found := GITHUB.fullmatch(address):
        place = f"{found['repository']}/blob/{found['ref'] or 'main'}/notebooks/{path.name}"
        text += f"{BADGE}({COLAB}/github/{place})"
    title["source"] = text.splitlines(keepends=True)
    path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "SOURCE", nargs="?", type=public_address, help='a git URL, or "" to remove the address'
    )
    source = parser.parse_args().SOURCE
    paths = sorted(FOLDER.glob("*.ipynb"))
    for path in paths:
        write(path, source)
    if source:
        links = "with" if GITHUB.fullmatch(source) else "without"
        print(f'{len(paths)} notebooks now install from {source}, {links} "Open in Colab" links.')
