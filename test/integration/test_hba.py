"""HBA and ident files that pgtally shares with PostgreSQL. Where both can judge a login, they are compared."""
import itertools
import os
import pwd
import random
from pathlib import Path

import psycopg
import pytest

from support import messages as m
from support.certs import Authority
from support.endpoint import PASSWORDS
from support.login import refusal, startup, use_hba
from support.preload import preload
from support.regexes import random_name, random_pattern
from support.system import make_dir, write_file

REJECTED = "login rejected"
SEEDS = range(int(os.environ.get("REGEX_SEEDS", 1)))


def first_answer(endpoint, user, database, pair=None, **where):
    """What a login is asked for first: "nothing", "password" or "sasl". Or else "refused"."""
    with endpoint.wire(login=False, **{"sslmode": "disable", **where}) as client:
        if pair:
            client.start_tls(pair=pair)
        reply = client.exchange(m.startup(user=user, database=database), until="RE")[0]
    return {0: "nothing", 3: "password", 10: "sasl"}[reply.body[3]] if reply.kind == "R" else "refused"


class SharedFiles:
    """A PostgreSQL and a pooler that read the same two files. Any database name leads to one with a forced user."""

    def __init__(self, server, pooler):
        self.server, self.pooler = server, pooler
        self.hba, self.ident = server.data / "pg_hba.conf", server.data / "pg_ident.conf"

    def load(self, rules, maps="", users=()):
        write_file(self.ident, maps + "\n")
        self.server.configure(hba=rules + "\n")
        self.server.restart()
        self.pooler.auth.update(dict.fromkeys(users, "secret"))
        self.pooler.reload(auth_type="hba", auth_hba_file=self.hba, auth_ident_file=self.ident)

    def answers(self, *login, **where):
        """Those of PostgreSQL and of the pooler."""
        return tuple(first_answer(endpoint, *login, **where) for endpoint in (self.server, self.pooler))

    def answer(self, *login, **where):
        direct, pooled = self.answers(*login, **where)
        assert pooled == direct, login
        return pooled


@pytest.fixture
def make_shared(make_cluster, make_pooler, ca):
    def make(bindir=None):
        pooler = make_pooler(tls=True, client_tls_sslmode="prefer", client_tls_ca_file=ca.cert, log_connections=0,
                             databases={"*": {"user": "app", "dbname": "postgres"}}, log_disconnections=0)
        return SharedFiles(make_cluster(bindir), pooler)
    return make


@pytest.fixture
def shared(make_shared):
    return make_shared()


@pytest.fixture
def shared18(make_shared):
    """Regular expressions in HBA files, and the include directives, came with PostgreSQL 16."""
    if not os.environ.get("PG18_BINDIR"):
        pytest.skip("needs PostgreSQL 18: set PG18_BINDIR")
    return make_shared(Path(os.environ["PG18_BINDIR"]))


def test_a_rule_with_a_regular_expression_rejects(make_pooler):
    pooler = make_pooler(auth=dict.fromkeys(["app_1", "app_12", "app_12345", "old_7"], ""),
                         databases={"db": {"user": "app", "password": PASSWORDS["app"]}})
    use_hba(pooler, r'host all "/^app_\d{2,4}$",/^old_ 127.0.0.1/32 reject' "\nhost all all all trust")
    assert [refusal(pooler, user=user) for user in pooler.auth] == [None, REJECTED, None, REJECTED]


def test_regular_expressions_mean_what_they_mean_to_postgresql(shared18):
    cases = [(r'"/^app_\d{2,4}$"', "app_12", "app_1"), ("/^app", "apple", "my_app"), ('/"a b"', "xa b", "ab"),
             ("/a$", "ba", "a\n"), (r"/a\b", "a\b", "a"), (r"/\yb", "a b", "ab"), ("/(?i)^ROOT$", "root", "roots"),
             ("/^.$", "\n", "é"), ("/^..$", "é", "a"), (r"/^\w+$", "a_1", "é"), (r"/^(.)\1$", "aa", "ab"),
             ("/***=a.b", "a.b", "axb"), ("/^(?!pg_)", "app", "pg_x"), ('"/^a""b"', 'a"b', "ab"), ("/", "any", None)]
    shared18.load("\n".join(f"host d{n} {case[0]} all password\nhost {case[0]} u{n} all password"
                            for n, case in enumerate(cases)))
    for n, (_, matching, other) in enumerate(cases):
        for name, expected in ((matching, "password"), (other, "refused"))[:2 if other else 1]:
            assert shared18.answer(name, f"d{n}") == shared18.answer(f"u{n}", name) == expected, cases[n]


def quoted_regex(pattern):
    return '"/' + pattern.replace('"', '""') + '"'


def sort_patterns(server, patterns):
    """Those that PostgreSQL takes, and those that it refuses."""
    write_file(server.data / "pg_ident.conf", "".join(f"m {quoted_regex(pattern)} u\n" for pattern in patterns))
    errors = server.sql("select error from pg_ident_file_mappings order by line_number", user="postgres",
                        host=server.dir)
    return ([pattern for pattern, (error,) in zip(patterns, errors, strict=True) if bool(error) == bad]
            for bad in (False, True))


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_regular_expressions_match_as_in_postgresql_or_refuse(shared18, seed):
    rng, pooler = random.Random(seed), shared18.pooler
    valid, invalid = sort_patterns(shared18.server, [random_pattern(rng) for _ in range(150)])
    refusals = itertools.count(1)
    for pattern in invalid:
        try:
            use_hba(pooler, f"host all {quoted_regex(pattern)} all trust")
        except psycopg.errors.ConfigFileError:
            pooler.wait_for_log("hba.conf:1: invalid regular expression", count=next(refusals))
        else:  # what cannot be translated is not read to its end
            assert refusal(pooler) == REJECTED, pattern
    shared18.load("\n".join(f"host d{n} {quoted_regex(pattern)} all password" for n, pattern in enumerate(valid))
                  + "\nhost all all all scram-sha-256")
    outcomes = []
    for (n, pattern), _ in itertools.product(enumerate(valid), range(4)):
        direct, pooled = shared18.answers(name := random_name(rng), f"d{n}")
        if pooled == "refused":
            pooler.wait_for_log(rf"WARNING \S+pg_hba.conf:{n + 2}: .* is not supported")
        else:
            assert pooled == direct, (pattern, name)
        outcomes.append(pooled)
    assert min(outcomes.count("password"), outcomes.count("sasl")) > len(outcomes) / 6 > outcomes.count("refused")


def test_maps_follow_regular_expressions_as_postgresql_does(shared, ca):
    maps = [(r"/^(.*)@example\.com$ \1", "ann@example.com", "ann"), (r'"/^(\w{2,3})\d+$" "x_\1"', "bob42", "x_bob"),
            (r"/(a|ab)(c|bcd)? \1", "abc", "ab"), (r"/^(.*?)b \1_\1", "aabab", "aa_\\1"),
            ("/^ann guest", "anna", "guest"),
            (r"/^ann \1", "ann", None), (r"ann \1", "ann", "\\1"), (r"/^(b)?ann x\1", "ann", None)]
    users = {"a", "x", "anna", *(user for _, _, user in maps if user)}
    shared.load("\n".join(f"hostssl d{n} all all cert map=m{n}" for n in range(len(maps))),
                "\n".join(f"m{n} {line}" for n, (line, _, _) in enumerate(maps)), users)
    for n, (line, name, expected) in enumerate(maps):
        pair = ca.issue(name)
        admitted = [user for user in users if shared.answer(user, f"d{n}", pair) == "nothing"]
        assert admitted == [expected] * bool(expected), line


def test_a_maps_database_user_may_be_all_or_a_regular_expression(shared18, ca):
    shared18.load("hostssl all all all cert map=m", 'm ann /^app_\nm /^b all\nm cy "all"', ["app_1", "other", "all"])
    for name, expected in (("ann", ["app_1"]), ("bob", ["app_1", "other", "all"]), ("cy", ["all"]), ("dee", [])):
        pair = ca.issue(name)
        assert [user for user in ("app_1", "other", "all") if shared18.answer(user, "d", pair) == "nothing"] == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_maps_admit_the_user_that_postgresql_does_or_nobody(shared18, ca, seed):
    rng = random.Random(seed)
    pairs = {name: ca.issue(name) for name in ("".join(rng.choices("aaabbA1_", k=k)) for k in (3, 4, 5, 5))}
    users = {name: {"u" + name[i:j] for j in range(len(name) + 1) for i in range(j + 1)} for name in pairs}
    patterns = (random_pattern(rng) for _ in itertools.count())
    valid, _ = sort_patterns(shared18.server, [*itertools.islice((p for p in patterns if "(" in p[1:]), 100)])
    shared18.load("\n".join(f"hostssl d{n} all all cert map=m{n}" for n in range(len(valid))),
                  "\n".join(rf"m{n} {quoted_regex(pattern)} u\1" for n, pattern in enumerate(valid)),
                  set().union(*users.values()))
    agreed = 0
    with shared18.server.connect(user="postgres", host=shared18.server.dir) as oracle:
        for n, pattern in enumerate(valid):
            name = rng.choice([*pairs])
            # The pooler admits at most one user, so the one that the server is expected to admit is tried first.
            groups, = oracle.execute('select regexp_match(%s collate "C", %s)', [name, pattern]).fetchone()
            likely = sorted(users[name], key=lambda user: user[1:] != groups[0]) if groups else ["u"]
            if user := next((u for u in likely if first_answer(shared18.pooler, u, f"d{n}", pairs[name]) == "nothing"),
                            None):
                assert first_answer(shared18.server, user, f"d{n}", pairs[name]) == "nothing", (pattern, name, user)
                agreed += 1
    assert agreed >= 3


def test_lists_files_and_continued_lines(shared):
    folder = make_dir(shared.server.data)
    write_file(folder / "staff", '# people\nann, "b b"\n  cy @more # dee\n')
    write_file(folder / "more", "eve \\\n fay\n")
    write_file(shared.server.data / "nobody", "")
    continued = "\\\n" if shared.server.version >= 14 else ""
    shared.load(f'host a,"b", c @{folder.name}/staff {continued} 127.0.0.0 {continued} 255.0.0.0 password\n'
                'host "all",sameuser "@staff",@nobody,"+x",gil all scram-sha-256 # the rest\r\n'
                "hostgssenc all all all password\nhostnogssenc z all 0/0 password")
    for user, database, expected in [
            ("ann", "a", "password"), ("b b", "b", "password"), ("cy", "c", "password"), ("fay", "c", "password"),
            ("dee", "a", "refused"), ("ann", "d", "refused"), ("@staff", "all", "sasl"), ("+x", "all", "sasl"),
            ("gil", "gil", "sasl"), ("gil", "other", "refused"), ("any", "z", "password")]:
        assert shared.answer(user, database) == expected, (user, database)


def test_included_files_keep_their_place_in_the_order(shared18):
    folder = make_dir(shared18.server.data)
    for name, text in {"10.conf": "host a,b all all password",
                       "9.conf": "host b,c all all scram-sha-256\ninclude nested",
                       "nested": "host d all all password", ".hidden.conf": "nonsense", "old.bak": "nonsense"}.items():
        write_file(folder / name, text + "\n")
    write_file(shared18.server.data / "first", "host a all all reject\n")
    shared18.load(f'include first\ninclude_if_exists absent\ninclude_dir "{folder.name}"\n'
                  'host d,e all all scram-sha-256')
    assert [shared18.answer("app", database) for database in "abcdef"] == [
        "refused", "password", "sasl", "password", "sasl", "refused"]
    write_file(folder / "1.conf", "host all all all reject\n")
    shared18.pooler.reload()
    assert first_answer(shared18.pooler, "app", "b") == "refused"


def test_samehost_samenet_and_localhost(shared):
    shared.load("host a all samehost password\nhost b all samenet password\nhost c all LocalHost password\n"
                "host d all .localhost password\nhost all all all scram-sha-256")
    assert [shared.answer("app", database) for database in "abcd"] == ["password"] * 3 + ["sasl"]


def coming_from(pooler, source):
    client = pooler.wire(login=False)
    client.send(f"PROXY TCP4 {source} {source} 4321 6432\r\n".encode())
    return client


@pytest.fixture
def named_pooler(make_pooler, workdir, workers):
    """Its clients give their address in a PROXY header, and support/host_names.c names them."""
    return make_pooler(env={**preload(workdir, "host_names"), "HOST_NAMES_GATE": workdir / "gate"}, workers=workers,
                       proxy_protocol_networks="127.0.0.1")


def test_samehost_is_an_address_and_samenet_a_network(named_pooler):
    for keyword, admitted in (("samehost", ["127.0.0.1"]), ("samenet", ["127.0.0.1", "127.9.9.9"])):
        use_hba(named_pooler, f"host all all {keyword} trust")
        assert admitted == [source for source in ("127.0.0.1", "127.9.9.9", "203.0.113.77")
                            if not refusal(named_pooler, coming_from(named_pooler, source))]


def test_a_host_name_counts_only_if_it_leads_back_to_the_address(named_pooler):
    def admitted():
        return [n for n in range(1, 8) if not refusal(named_pooler, coming_from(named_pooler, f"192.0.2.{n}"))]
    use_hba(named_pooler, "host all all .apps.test trust")
    assert admitted() == [1, 6]
    use_hba(named_pooler, "host all all ONE.apps.test trust\nhost all all .0.2.5 trust\nhost all all apps.test trust")
    assert admitted() == [1]
    use_hba(named_pooler, "host all all .apps.test reject\nhost all all all trust")
    assert admitted() == [2, 3, 5, 7]
    named_pooler.wait_for_log(r"hba.conf:1: the lookup of the client's address failed")


def test_a_slow_name_lookup_delays_only_its_own_login(named_pooler, workdir):
    use_hba(named_pooler, "host all trust_user all trust\nhost all all .apps.test trust")
    gate = write_file(workdir / "gate", "")
    try:
        with coming_from(named_pooler, "192.0.2.6") as leaver, coming_from(named_pooler, "192.0.2.6") as slow:
            for client in (leaver, slow):
                client.send(startup(named_pooler))
            named_pooler.wait_for_log("@192.0.2.6:4321 login attempt", count=2)
            leaver.close()
            assert refusal(named_pooler, coming_from(named_pooler, "192.0.2.1")) is None
            assert refusal(named_pooler, coming_from(named_pooler, "192.0.2.6"), user="trust_user") is None
            use_hba(named_pooler, "host all all all reject")
            assert slow.is_silent()
            gate.unlink()
            assert slow.read_until("ZE").errors == []
    finally:
        gate.unlink(missing_ok=True)


def test_a_user_whom_auth_query_renames_meets_the_rules_again(named_pooler):
    named_pooler.settings.update(auth_user="postgres", auth_query="select 'app', null where $1::text = 'alias'")
    use_hba(named_pooler, "host all alias all trust\nhost all app one.apps.test trust")
    assert refusal(named_pooler, coming_from(named_pooler, "192.0.2.1"), user="alias") is None
    assert refusal(named_pooler, coming_from(named_pooler, "192.0.2.3"), user="alias") == \
        "no authentication method is found"


def test_clientcert_and_clientname(shared, ca):
    rules = ["hostssl ca all all trust clientcert=verify-ca", "hostssl full all all trust clientcert=verify-full",
             "hostssl both all all password clientcert=verify-full"]
    if shared.server.version >= 14:
        rules += ["hostssl dn all all cert clientname=DN map=m", "hostssl bare all all cert clientname=DN"]
    shared.load("\n".join(rules), r'm "/^O=A\\, B,CN=(.*)$" \1')
    own, other = ca.issue("app/O=A, B"), ca.issue("other")
    assert [shared.answer("app", database, own)
            for database in ("ca", "full", "both")] == ["nothing"] * 2 + ["password"]
    assert [shared.answer("app", database, other) for database in ("ca", "full")] == ["nothing", "refused"]
    assert {shared.answer("app", database, sslmode="require") for database in ("ca", "full", "both")} == {"refused"}
    assert first_answer(shared.pooler, "app", "both", other) == "refused"
    if shared.server.version >= 14:
        assert [shared.answer("app", "dn", pair) for pair in (own, other)] == ["nothing", "refused"]
        assert shared.answer("app", "bare", own) == "refused"


def test_clientcert_takes_no_certificate_from_another_authority(make_pooler, ca, workdir):
    pooler = make_pooler(tls=True, client_tls_ca_file=ca.cert)
    use_hba(pooler, "hostssl all all all trust clientcert=verify-ca")
    assert first_answer(pooler, "app", pooler.dbname, Authority(workdir, "other").issue("app")) == "refused"
    pooler.reload(client_tls_ca_file=None)
    pooler.wait_for_log("hba.conf:1: clientcert needs client_tls_ca_file")
    assert first_answer(pooler, "app", pooler.dbname, ca.issue("app")) == "refused"


@pytest.mark.parametrize("rule, cause", [
    ("host db all all ident", "the method ident"), ("host db all all gss include_realm=0", "the method gss"),
    ("host db all all radius radiusservers=a radiussecrets=b", "the method radius"),
    ("host db +staff all trust", "membership of a role"), ("host db +staff all reject", "membership of a role"),
    ("host samerole app all trust", "membership of a role"), ("host db /(?b)x all trust", r"the option \(\?b\)"),
    ("host db all all cert map=absent", 'map "absent" is not in auth_ident_file')])
def test_a_rule_that_a_pooler_cannot_judge_refuses_just_the_logins_that_might_match(make_pooler, rule, cause):
    pooler = make_pooler(databases={"db": {}, "other": {}}, start=False, auth_type="hba")
    pooler.settings["auth_hba_file"] = pooler.write("hba.conf", f"host all trust_user all trust\n{rule}\n"
                                                                "local all all trust\nhost all all all trust\n")
    pooler.write_config()
    pooler.start().wait_for_log(f"WARNING \\S+hba.conf:2: .*{cause}.*are refused")
    assert refusal(pooler) == REJECTED
    pooler.wait_for_log(r"ERROR C-.* \S+hba.conf:2: ")
    assert refusal(pooler, user="trust_user") is None
    assert refusal(pooler, user="md5_user", dbname="other") is None
    assert refusal(pooler, host=pooler.dir) is None


def test_a_certain_match_beside_a_group_decides(make_pooler):
    pooler = make_pooler()
    use_hba(pooler, "host all +staff,app,+trust_user all trust")
    assert [refusal(pooler, user=user) for user in ("app", "trust_user", "md5_user")] == [None, None, REJECTED]


def test_ident_on_a_unix_socket_is_peer(make_pooler):
    me = pwd.getpwuid(os.geteuid()).pw_name
    pooler = make_pooler()
    use_hba(pooler, "local all all ident map=m", f"m /^{me}$ app")
    assert refusal(pooler, host=pooler.dir) is None
    assert refusal(pooler, host=pooler.dir, user="md5_user") == "unix socket login rejected"
