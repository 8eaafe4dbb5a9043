"""Fixtures. Each module in support/ begins with examples.

    def test_answers(db, make_pooler, workers, tls):
        db.sql("create table t as select 1 as n")
        pooler = make_pooler(workers=workers, tls=tls, default_pool_size=1)
        assert pooler.value("select n from t") == 1

Environment: PGTALLY is the binary to test (default: the one at the top of the source tree), PG_BINDIR the directory of
PostgreSQL's programs (default: Debian's), and PG18_BINDIR that of PostgreSQL 18, for the tests that need it.
"""
import contextlib
import os
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import pgbouncers  # noqa: E402
from support.certs import Authority  # noqa: E402
from support.endpoint import default_bindir  # noqa: E402
from support.fake_server import FakeServer  # noqa: E402
from support.pooler import PgBouncer, Pooler, copy_program, is_sanitized, tls_settings  # noqa: E402
from support.postgres import Cluster  # noqa: E402
from support.relay import Relay  # noqa: E402
from support.system import make_dir  # noqa: E402


@pytest.fixture(params=[1, pytest.param(4, marks=pytest.mark.threaded)], ids="workers{}".format)
def workers(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["plain", "tls"])
def tls(request):
    return request.param


@pytest.fixture(scope="session")
def scratch():
    path = make_dir()
    yield path
    shutil.rmtree(path)


@pytest.fixture
def workdir(scratch):
    """Like tmp_path, which servers cannot enter when the tests run as root."""
    return make_dir(scratch, "work-")


@pytest.fixture(scope="session")
def binary(scratch):
    return copy_program(scratch)


@pytest.fixture(scope="session")
def sanitized(binary):
    """True if the program was built with a sanitizer, under which its memory use means little."""
    return is_sanitized(binary)


@pytest.fixture(scope="session")
def ca(scratch):
    return Authority(scratch)


@pytest.fixture(scope="session")
def pg(scratch, ca):
    """The cluster that all tests of this process share. Do not stop or reconfigure it."""
    cluster = Cluster(scratch, default_bindir(), ca)
    yield cluster
    cluster.destroy()


@pytest.fixture
def db(pg):
    """The shared cluster, with a new database as the default for its connections."""
    database = pg.create_database()
    yield database
    database.drop_database()


@pytest.fixture(scope="session")
def pg18(scratch, ca):
    """A shared PostgreSQL 18: make_pooler(server=pg18.create_database())"""
    if not os.environ.get("PG18_BINDIR"):
        pytest.skip("needs PostgreSQL 18: set PG18_BINDIR")
    cluster = Cluster(scratch, Path(os.environ["PG18_BINDIR"]), ca)
    yield cluster
    cluster.destroy()


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds after the test: client = cleanup.enter_context(pooler.wire())"""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def wire(cleanup):
    """wire(pooler, user=...) is a raw protocol client that is closed after the test."""
    return lambda endpoint, **given: cleanup.enter_context(endpoint.wire(**given))


@pytest.fixture
def make_cluster(scratch, ca, cleanup):
    """make_cluster(bindir=None, primary=None, hba=..., **settings) starts a private cluster, or a standby."""
    def make(bindir=None, **options):
        cluster = Cluster(scratch, bindir or default_bindir(), ca, **options)
        cleanup.callback(cluster.destroy)
        return cluster
    return make


def _pooler_factory(kind, program, request, defaults):
    def make(server=None, tls=False, start=True, **options):
        options = {**defaults, **(tls_settings(request.getfixturevalue("ca")) if tls else {}), **options}
        pooler = kind(program, request.getfixturevalue("scratch"), server or request.getfixturevalue("db"), **options)
        request.node.addfinalizer(pooler.finish)
        return pooler.start() if start else pooler
    return make


@pytest.fixture
def make_pooler(binary, request):
    """make_pooler(server=db, tls=False, start=True, ...) starts pgtally, with one worker unless told otherwise."""
    return _pooler_factory(Pooler, binary, request, {"workers": 1})


@pytest.fixture(params=[
    pytest.param({"workers": 1, "default_pool_size": 1}, id="plain"),
    pytest.param({"workers": 4, "default_pool_size": 1, "tls": True}, id="workers4-tls", marks=pytest.mark.threaded),
    pytest.param({"workers": 4, "default_pool_size": 3, "auto_prepare": "always", "pipeline_depth": 4},
                 id="workers4-rewriting", marks=pytest.mark.threaded)])
def make_varied_pooler(make_pooler, request):
    """make_pooler for a test that is to run in several configurations.

    Once the test has closed its connections, the pool must come to rest and answer another client.
    """
    def still_serves(pooler):
        pooler.wait_for_rest()
        with pooler.wire() as client:
            replies = client.query("select 'next client'")
        assert (replies.kinds, replies.rows, replies.status) == ("TDCZ", [("next client",)], "I")

    def make(**options):
        pooler = make_pooler(**{**request.param, **options})
        request.node.addfinalizer(lambda: still_serves(pooler))
        return pooler
    return make


@pytest.fixture
def varied_pooler(make_varied_pooler):
    return make_varied_pooler()


@pytest.fixture
def make_pgbouncer(request):
    """The same for the newest PgBouncer at hand."""
    program = pgbouncers.newest() or pgbouncers.installed()
    assert program, "the package pgbouncer is not installed"
    return _pooler_factory(PgBouncer, program, request, {})


@pytest.fixture
def make_relay(cleanup):
    return lambda target, **address: cleanup.enter_context(contextlib.closing(Relay(target, **address)))


@pytest.fixture
def make_fake_server(cleanup):
    return lambda script, **address: cleanup.enter_context(contextlib.closing(FakeServer(script, **address)))
