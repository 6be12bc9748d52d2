"""Lists the work of others that a release holds, and copies its licences from Debian's packages."""

import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

# Compiled into the programs.
BUILT_IN = ("grpc-proto", "libabsl-dev", "libfmt-dev", "libgrpc++-dev", "libgrpc-dev",
            "libiberty-dev", "libjs-dygraphs", "libprotobuf-dev", "libre2-dev",
            "libstdc++-12-dev", "libtomlplusplus-dev", "nlohmann-json3-dev")

PREFACE = """\
This release of tracerd holds parts of the following packages of Debian 12. Each one's copyright and
licence are in licences/, under its name, and `apt-get source SOURCE=VERSION` fetches its source.

The files in lib/tracerd have Debian's code. packaging/bundle, in tracerd's source, has changed the
names and versions by which the loader finds them. It takes any other build of them as well.

"Licences" are those of all the files in the source, also of those that are not here.
"""


def owners(files: list[Path]) -> dict[str, str]:
    """Each file's package, by its name. Packages are named alike on every architecture."""
    listing = subprocess.check_output(
        ["dpkg-query", "--search", *(f"*/lib/*-linux-gnu/{file.name}" for file in files)],
        text=True)
    return {Path(line.split()[-1]).name: line.split(":")[0] for line in listing.splitlines()}


def sources(sysroot: Path) -> dict[str, str]:
    """SOURCE=VERSION for each package; for those in `sysroot`, as scripts/fetch-arm64 noted it."""
    listing = subprocess.check_output(
        ["dpkg-query", "-W", "-f", "${Package} ${source:Package}=${source:Version}\n"], text=True)
    if sysroot != Path("/"):
        listing += (sysroot / ".sources").read_text()
    return dict(line.split() for line in listing.splitlines())


def write(doc: Path, sysroot: Path, libraries: dict[str, Path]) -> None:
    """`libraries` has each bundled file's name, and its original."""
    source = sources(sysroot)
    parts = defaultdict(list, {package: ["built in"] for package in BUILT_IN if package in source})
    owner = owners(list(libraries.values()))
    for name, original in sorted(libraries.items()):
        parts[owner[original.name]].append(name)

    folder = doc / "licences"
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses", symlinks=True)
    text = PREFACE
    for package, files in sorted(parts.items()):
        notice = Path(shutil.copy(f"/usr/share/doc/{package}/copyright", folder / package))
        names = re.findall(r"(?m)^License: *(\S.*?) *$", notice.read_text(errors="replace"))
        text += (f"\nPackage: {package}\nSource: {source[package]}\nFiles: {', '.join(files)}\n"
                 f"Licences: {', '.join(dict.fromkeys(names)) or f'see licences/{package}'}\n")
    (doc / "BUNDLED.txt").write_text(text)
