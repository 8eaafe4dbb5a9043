"""See test_session_drivers.py."""
import os

import django
from django.conf import settings
from django.core.management import call_command

ALIASES = ["default", "b", "c", "d"]
settings.configure(
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "django.contrib.sessions"],
    USE_TZ=False, TIME_ZONE="Asia/Tokyo", SECRET_KEY="unused",
    DATABASES={alias: {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"],
                       "OPTIONS": {"options": "-c search_path=site"}} for alias in ALIASES})
django.setup()
users = django.apps.apps.get_model("auth.User").objects

for alias in ALIASES:
    django.db.connections[alias].ensure_connection()
call_command("migrate", verbosity=0)
for alias in ALIASES:
    users.using(alias).create(username=alias)
# Outside a transaction, an iterator is a cursor WITH HOLD.
for alias in ALIASES:
    for user in users.using(alias).order_by("id").iterator(chunk_size=1):
        users.using(user.username).filter(id=user.id).update(first_name=user.first_name + alias[0])
print(*users.values_list("first_name", flat=True))
