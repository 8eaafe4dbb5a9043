"""Settings for Django's runtests.py. The address and the user come from libpq's environment variables."""
import unittest
from typing import Any

import recorder
from django.test.runner import DiscoverRunner


class Runner(DiscoverRunner):  # type: ignore[misc]
    def get_resultclass(self) -> type[recorder.Recorder]:
        return recorder.Recorder

    def build_suite(self, *args: Any, **options: Any) -> unittest.TestSuite:
        return recorder.remaining(super().build_suite(*args, **options))

    def teardown_databases(self, *args: Any, **options: Any) -> None:
        """Dropping them counts as a test, since it fails while a pooler keeps a connection there."""
        recorder.write(recorder.OUTCOMES, "teardown_databases", "failed")
        super().teardown_databases(*args, **options)
        recorder.write(recorder.OUTCOMES, "teardown_databases", "passed")


DATABASES = {alias: {"ENGINE": "django.db.backends.postgresql", "NAME": f"django_{alias}"}
             for alias in ("default", "other")}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
SECRET_KEY = "only for tests"
TEST_RUNNER = "django_settings.Runner"
