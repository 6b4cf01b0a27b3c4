"""The licence notices of all that is compiled into Belay and its bundled plugins."""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Crate = dict[str, Any]

NOTICE = re.compile(r"\.?(un)?(licen[cs]es?|copying|copyright|notices?)(?![a-z])", re.IGNORECASE)
NOT_COMPILED = {".github", "assets", "benches", "examples", "testcases", "tests"}
# The standard texts that Rust's toolchain lacks.
MORE_TEXTS = Path(__file__).parent / "licenses"
RULE = "=" * 100
PREFACE = """\
Belay and its bundled plugins are built from the Rust crates below. Each text follows the crates
that it applies to. Where a crate was published without its licence file, the standard text of the
licence that it names stands in. These are the licences of those crates, and not of Belay itself.
"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def dependencies(workspace: Path, target: str, roots: list[str]) -> Iterator[Crate]:
    """Other people's crates that `roots` depend on, but for those of tests and build scripts."""
    options = ["--locked", "--quiet", "--format-version=1", f"--filter-platform={target}"]
    manifest = workspace / "Cargo.toml"
    metadata = json.loads(output("cargo", "metadata", *options, "--manifest-path", manifest))
    crates = {crate["id"]: crate for crate in metadata["packages"]}
    edges = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    members = {crates[member]["name"]: member for member in metadata["workspace_members"]}
    pending = [members[root] for root in roots]
    seen = set(pending)
    while pending:
        for edge in edges[pending.pop()]:
            if edge["pkg"] not in seen and any(it["kind"] is None for it in edge["dep_kinds"]):
                seen.add(edge["pkg"])
                pending.append(edge["pkg"])
    return (crates[it] for it in seen if crates[it]["source"])


def own_files(crate: Crate) -> list[Path]:
    """Those below the top are for code that the crate has taken from elsewhere."""
    directory = Path(crate["manifest_path"]).parent
    found = {directory / crate["license_file"]} if crate["license_file"] else set()
    for path in directory.rglob("*"):
        parts = path.relative_to(directory).parts
        if any(map(NOTICE.match, parts)) and NOT_COMPILED.isdisjoint(parts):
            found.add(path)
    return sorted(path for path in found if path.suffix != ".rs" and path.is_file())


def standard_files(crate: Crate, texts: Path) -> list[Path]:
    names = re.findall(r"[\w.+-]+", crate["license"] or "")
    files = [texts / f"{name}.txt" for name in names if name not in ("AND", "OR", "WITH")]
    files = [file if file.exists() else MORE_TEXTS / file.name for file in files]
    present = [file for file in files if file.exists()]
    if not present or (present != files and {"AND", "WITH"} & set(names)):
        sys.exit(f"error: {crate['name']} has no licence file, and {texts} lacks its licence")
    return present


def describe(crate: Crate, with_authors: bool) -> str:
    line = f"{crate['name']} {crate['version']} ({crate['license'] or 'see the text'})"
    authors = ", ".join(crate["authors"]) or crate["repository"]
    return f"{line}, by {authors}" if with_authors and authors else line


def write(root: Path, into: Path) -> None:
    """Writes the notices for the checkout `root` into a new directory."""
    rust = Path(output("rustc", "--print", "sysroot")) / "share/doc/rust"
    plugins = json.loads((root / "host/sandbox/bundled.json").read_text())
    crates = [
        *dependencies(root, output("rustc", "--print", "host-tuple"), ["belay"]),
        *dependencies(root / "plugins", "wasm32-unknown-unknown", [f"belay-{p}" for p in plugins]),
    ]
    users: defaultdict[str, set[str]] = defaultdict(set)
    for crate in crates:
        own = own_files(crate)
        for file in own or standard_files(crate, rust / "licenses"):
            text = file.read_text("utf-8", errors="replace").strip("\n")
            # A standard text names no holder of the copyright.
            users[text].add(describe(crate, with_authors=not own))
    sections = sorted(("\n".join(sorted(names)), text) for text, names in users.items())
    body = "".join(f"\n{RULE}\n{names}\n{RULE}\n\n{text}\n" for names, text in sections)
    into.mkdir()
    (into / "crates.txt").write_text(PREFACE + body, "utf-8")
    shutil.copyfile(rust / "COPYRIGHT-library.html", into / "rust-standard-library.html")
