"""The pooler's HTTP server.

    web = Web(make_pooler)                          # keywords are settings; `app` is a stats user
    web.get("/healthz").status; web.get("/api/pools", user="app").text
    web.report("queries", order="calls")            # rows as dicts
    web.metrics()["pgbouncer_up"].value(); web.metrics()["pgtally_query_calls_total"].value(database="db")
"""
import base64
import collections
import http.client
import json
import re
import ssl
import urllib.parse

from .system import DEADLINE, free_port, wait_until

Response = collections.namedtuple("Response", "status headers text")
SAMPLE = re.compile(r'(\w+)(?:\{(.*)\})? (\S+)')
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Samples(list):
    """The (labels, value) pairs of one metric."""

    def where(self, **labels):
        return Samples(sample for sample in self if labels.items() <= sample[0].items())

    def value(self, **labels):
        (_, value), = self.where(**labels)
        return value


def parse_metrics(text):
    def unescaped(value):
        return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], value)

    metrics = collections.defaultdict(Samples)
    for line in text.split("\n")[:-1]:
        if not line.startswith("#"):
            name, labels, value = SAMPLE.fullmatch(line).groups("")
            metrics[name].append(({key: unescaped(text) for key, text in LABEL.findall(labels)}, float(value)))
    return metrics


class Web:
    def __init__(self, make_pooler, authority=None, **settings):
        self.port, self.authority = free_port(), authority
        self.address = f"127.0.0.1:{self.port}"
        self.pooler = make_pooler(**{"http_listen": self.address, "stats_users": "app", **settings})
        wait_until(lambda: f" on {self.address}" in self.pooler.log(), "the HTTP server listens")

    def connection(self):
        if not self.authority:
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        context = ssl.create_default_context(cafile=self.authority.cert)
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=DEADLINE, context=context)

    def get(self, path, user=None, password=None, method="GET", **headers):
        if user:
            headers["Authorization"] = basic(user, self.pooler.passwords[user] if password is None else password)
        connection = self.connection()
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def report(self, name, user="app", **parameters):
        response = self.get(f"/api/{name}?{urllib.parse.urlencode(parameters)}", user)
        assert response.status == 200, response.text
        table = json.loads(response.text)
        return [dict(zip(table["columns"], row)) for row in table["rows"]]

    def metrics(self, user=None):
        response = self.get("/metrics", user)
        assert response.status == 200, response.text
        return parse_metrics(response.text)
