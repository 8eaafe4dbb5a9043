"""A real Prometheus that scrapes poolers every second, as the stats user.

    prometheus = cleanup.enter_context(Prometheus(workdir, [web.address], rules))
    prometheus.query("sum(pgbouncer_up)").value()
"""
import http.client
import json
import subprocess
import urllib.parse

from .endpoint import PASSWORDS
from .system import DEADLINE, free_port, release_port, spawn, wait_until, write_file
from .web import Samples


class Prometheus:
    def __init__(self, directory, targets, rules):
        job = {"job_name": "pgtally", "static_configs": [{"targets": targets}],
               "basic_auth": {"username": "app", "password": PASSWORDS["app"]}}
        config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "scrape_configs": [job],
                  "rule_files": [str(write_file(directory / "rules.yml", rules.read_text()))]}
        self.port, self.log_path = free_port(), write_file(directory / "prometheus.log", "")
        with self.log_path.open("ab") as log:
            self.process = spawn(["prometheus", f"--web.listen-address=127.0.0.1:{self.port}",
                                  "--config.file", write_file(directory / "prometheus.yml", json.dumps(config)),
                                  "--storage.tsdb.path", directory / "data"], stdout=log, stderr=subprocess.STDOUT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        release_port(self.port)

    def _get(self, path):
        """The answer, or None while Prometheus is starting."""
        assert self.process.poll() is None, self.log_path.read_text()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        try:
            connection.request("GET", f"/api/v1/{path}")
            response = connection.getresponse()
            return json.load(response) if response.status != 503 else None
        except ConnectionError:
            return None
        finally:
            connection.close()

    def query(self, expression):
        answer = wait_until(lambda: self._get("query?" + urllib.parse.urlencode({"query": expression})))
        assert answer["status"] == "success", (expression, answer)
        return Samples((series["metric"], float(series["value"][1])) for series in answer["data"]["result"])
