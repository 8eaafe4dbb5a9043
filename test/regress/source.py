"""PostgreSQL's regression tests, from Debian's source package. Nothing is installed, and apt's state is left alone."""
import subprocess
import tarfile
from pathlib import Path


def output(*argv: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def download(version: int, release: str | None, into: Path) -> None:
    """Gets the source, and the headers that its test module needs, from the Debian archives that apt already uses."""
    archives = output("apt-get", "indextargets", "--format", f"$(REPO_URI) {release or '$(RELEASE)'} main",
                      "Origin: Debian", "Identifier: Packages", "Component: main",
                      *(["Label: Debian"] if release else []))
    if not archives:
        raise SystemExit("apt knows no Debian archive: run apt-get update")
    keyring = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    (into / "lists/partial").mkdir(parents=True)
    (into / "sources.list").write_text("".join(f"{kind} {keyring} {archive}\n" for kind in ("deb", "deb-src")
                                               for archive in sorted(set(archives.splitlines()))))
    apt = ["apt-get", "-qq", f"-oDir::Etc::SourceList={into}/sources.list", "-oDir::Etc::SourceParts=-",
           f"-oDir::State::Lists={into}/lists", f"-oDir::Cache={into}"]
    output(*apt, "update")
    # The archive keeps few versions, so the installed one may have given way to a newer.
    installed = not release and output("dpkg-query", "--show", "--showformat=${Version}", f"postgresql-{version}")
    wanted = f"={installed}" if installed and f"Version: {installed}\n" in output(
        "apt-cache", *apt[2:], "showsrc", f"postgresql-{version}") else ""
    output(*apt, "source", "--download-only", f"postgresql-{version}{wanted}", cwd=into)
    output(*apt, "download", f"postgresql-server-dev-{version}{wanted}", cwd=into)


def fetch(version: int, release: str | None, bindir: Path, into: Path) -> Path:
    """Returns the suite's directory, with the modules that it loads in it."""
    download(version, release, into)
    with tarfile.open(next(into.glob("*.orig.tar.*"))) as archive:
        for member in archive:
            if member.isfile() and "/src/test/regress/" in member.name and ".." not in Path(member.name).parts:
                archive.extract(member, into, set_attrs=False)
    suite = next(into.glob("postgresql-*/src/test/regress"))
    output("dpkg", "--extract", next(into.glob("*.deb")), into / "headers")
    output("cc", "-shared", "-fPIC", "-O2", "-fwrapv", "-D_GNU_SOURCE", "regress.c", "-o", "regress.so",
           f"-I{into}/headers/usr/include/postgresql/{version}/server", cwd=suite)
    for module in ("autoinc.so", "refint.so"):
        (suite / module).symlink_to(bindir.parent / "lib" / module)
    return suite
