"""Debian's source packages, for the tests in them. Nothing is installed, and apt's state is left alone."""
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path


def output(*argv: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


class Archives:
    """The Debian archives that apt already uses, or another release in them. Their indexes are kept in `state`."""

    def __init__(self, state: Path, release: str | None = None) -> None:
        archives = output("apt-get", "indextargets", "--format", f"$(REPO_URI) {release or '$(RELEASE)'} main",
                          "Origin: Debian", "Identifier: Packages", "Component: main",
                          *(["Label: Debian"] if release else []))
        if not archives:
            raise SystemExit("apt knows no Debian archive: run apt-get update")
        keyring = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
        (state / "lists/partial").mkdir(parents=True)
        (state / "sources.list").write_text("".join(f"{kind} {keyring} {archive}\n" for kind in ("deb", "deb-src")
                                                    for archive in sorted(set(archives.splitlines()))))
        self.release = release
        self.options = [f"-oDir::Etc::SourceList={state}/sources.list", "-oDir::Etc::SourceParts=-",
                        f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}"]
        self.get("update", into=state)

    def get(self, *arguments: str, into: Path) -> None:
        output("apt-get", "-qq", *self.options, *arguments, cwd=into)

    def download_source(self, package: str, into: Path) -> str:
        """Gets the upstream archive of a binary package. Returns "=VERSION" if it is the installed version, or else "".

        Debian keeps few versions, so the installed one may have given way to a newer.
        """
        installed = not self.release and output("dpkg-query", "--show", "--showformat=${source:Version}", package)
        listed = installed and f"Version: {installed}\n" in output("apt-cache", *self.options, "showsrc", package)
        wanted = f"={installed}" if listed else ""
        self.get("source", "--download-only", "--tar-only", package + wanted, into=into)
        return wanted


def unpack(downloads: Path, wanted: Callable[[str], bool]) -> None:
    """Extracts the wanted files of the upstream archive beside it."""
    with tarfile.open(next(path for path in downloads.glob("*.orig.tar.*") if path.suffix != ".asc")) as archive:
        for member in archive:
            if member.isfile() and wanted(member.name) and ".." not in Path(member.name).parts:
                archive.extract(member, downloads, set_attrs=False)


def fetch(version: int, release: str | None, bindir: Path, into: Path) -> Path:
    """Returns the directory of PostgreSQL's regression tests, with the modules that they load in it."""
    archives = Archives(into, release)
    wanted = archives.download_source(f"postgresql-{version}", into)
    archives.get("download", f"postgresql-server-dev-{version}{wanted}", into=into)
    unpack(into, lambda name: "/src/test/regress/" in name)
    suite = next(into.glob("postgresql-*/src/test/regress"))
    output("dpkg", "--extract", next(into.glob("*.deb")), into / "headers")
    output("cc", "-shared", "-fPIC", "-O2", "-fwrapv", "-D_GNU_SOURCE", "regress.c", "-o", "regress.so",
           f"-I{into}/headers/usr/include/postgresql/{version}/server", cwd=suite)
    for module in ("autoinc.so", "refint.so"):
        (suite / module).symlink_to(bindir.parent / "lib" / module)
    return suite
