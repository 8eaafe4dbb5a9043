"""The manual's reference, the samples and the packaging agree with the program."""
import re
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml

from support.system import DEADLINE, free_port, run

TOP = Path(__file__).resolve().parents[2]


@pytest.fixture
def db(pg):
    return pg


def text_of(name):
    return (TOP / name).read_text()


def test_reference_is_current(binary):
    run([sys.executable, "-B", TOP / "scripts/reference.py", "--check"], env={"PGTALLY": binary}, unprivileged=False)


def test_every_flag_is_in_the_manual(binary):
    flags = set(re.findall(r"--\w+", run([binary, "--help"]).stdout))
    assert {"--check", "--version"} <= flags
    for page in ("man/pgtally.1", "doc/running.md"):
        assert flags <= set(re.findall(r"--\w+", text_of(page).replace("\\-", "-"))), page


def test_one_version_everywhere(binary):
    version = re.search(r"pgtally ([\d.]+)", run([binary, "--version"]).stdout)[1]
    assert text_of("debian/changelog").startswith(f"pgtally ({version})")
    assert f"image: pgtally:{version}\n" in text_of("etc/kubernetes.yaml")


def test_sample_shows_the_real_defaults(binary):
    defaults = dict(line.split("\t")[:2] for line in run([binary, "--settings"]).stdout.splitlines())
    shown = dict(re.findall(r"(?m)^;(\w+) = ?(.*)", text_of("etc/pgtally.ini")))
    assert len(shown) > 10 and shown.items() <= defaults.items()


def test_sample_serves_once_it_has_a_user(db, make_pooler):
    pooler = make_pooler(start=False)
    pooler.env = {"PGTALLY_LISTEN_PORT": pooler.port, "PGTALLY_UNIX_SOCKET_DIR": pooler.dir}
    pooler.write("pgtally.ini", text_of("etc/pgtally.ini").replace("port=5432", f"port={db.port}"))
    pooler.write("userlist.txt", text_of("etc/userlist.txt"))
    assert pooler.run("--check", pooler.ini_path).stdout.endswith("1 database(s), 0 user(s) with a secret\n")
    export = re.search(r'psql -Atc "(.*)"', text_of("etc/userlist.txt"))[1].replace('\\"', '"')
    export += " AND rolname = 'app'"  # other tests make roles with strange names
    pooler.write("userlist.txt", db.tool("psql", "-Atc", export, user="postgres").stdout)
    assert pooler.start().value("select current_user") == "app"


def compose_environment():
    return yaml.safe_load(text_of("etc/compose.yaml"))["services"]["pgtally"]["environment"]


def kubernetes_environment():
    sidecar, = yaml.safe_load(text_of("etc/kubernetes.yaml"))["spec"]["template"]["spec"]["initContainers"]
    return {each["name"]: each["value"] for each in sidecar["env"]}


@pytest.mark.parametrize("example", [compose_environment, kubernetes_environment])
def test_container_example(db, make_pooler, example):
    """The image's and the example's variables, with the test's addresses and secrets in the place of theirs."""
    pooler, http = make_pooler(start=False, unix_socket_dir=""), f"127.0.0.1:{free_port()}"
    env = dict(re.findall(r"(\w+)=(\S+)", re.search(r"(?m)^ENV (.*)", text_of("Containerfile"))[1])) | example()
    url = f"postgres://app@{db.host}:{db.port}/{db.dbname}"
    own = {"DATABASE_URL": url, "DATABASE_URL_FILE": pooler.write("url", url), "PGPASSWORD": "app-secret",
           "PGPASSWORD_FILE": pooler.write("password", "app-secret"), "PGTALLY_HTTP_LISTEN": http,
           "PGTALLY_LISTEN_ADDR": "127.0.0.1"}
    pooler.env = {name: own.get(name, value) for name, value in env.items()} | {"PGTALLY_LISTEN_PORT": pooler.port}
    files = set(pooler.dir.iterdir())
    pooler.start("--").wait_for_log("process up")
    assert pooler.run("--health").stdout == "ok\n"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{http}/readyz", None, DEADLINE):
        pass
    with pooler.wire() as client:
        assert client.value("select 1") == "1"
        pooler.process.terminate()
        assert client.read_to_close().sqlstates == ["57P01"]
    assert pooler.wait_for_exit() == 0
    assert "ignoring" not in pooler.log() and set(pooler.dir.iterdir()) == files


@pytest.mark.parametrize("blank, end", [(" ", "\r\n"), ("\t", "\r"), ("\N{NO-BREAK SPACE}", "\n")])
def test_files_as_editors_save_them(make_pooler, blank, end):
    pooler = make_pooler(start=False, auth_type="hba", auth_hba_file="hba", stats_users="md5_user")
    pooler.write("hba", "# rules\nhost all all 127.0.0.1/32 scram-sha-256\n")
    for path in (pooler.ini_path, pooler.auth_path, pooler.dir / "hba"):
        pooler.write(path.name, "\N{BOM}" + path.read_text().replace(" ", blank).replace("\n", end).rstrip())
    with pooler.auth_path.open("a", encoding="utf-8") as file:
        file.write('\n"md5_user" "in\N{NO-BREAK SPACE}quotes"')
    assert pooler.start().value("select 1") == 1
    assert pooler.console("SHOW VERSION", user="md5_user", password="in\N{NO-BREAK SPACE}quotes")
