"""A small shop in Django. Usage: shop_django.py FIRST LAST, with libpq's variables set. Runs those rounds."""
import datetime
import decimal
import os
import sys

import django
from django.conf import settings

settings.configure(INSTALLED_APPS=["__main__"], USE_TZ=True, TIME_ZONE="UTC", DATABASES={"default": {
    "ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}})
django.setup()

from django.db import models, transaction  # noqa: E402
from django.db.models import Count, Exists, F, OuterRef, Q, Sum  # noqa: E402
from django.utils import timezone  # noqa: E402


class Customer(models.Model):
    name = models.CharField(max_length=40)
    email = models.EmailField()
    active = models.BooleanField(default=True)
    profile = models.JSONField(default=dict)

    class Meta:
        db_table = "customers"


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    total = models.DecimalField(max_digits=8, decimal_places=2)
    state = models.CharField(max_length=10, default="new")
    placed_at = models.DateTimeField()

    class Meta:
        db_table = "orders"


for n in range(int(sys.argv[1]), int(sys.argv[2])):
    now = timezone.now()
    customer = Customer.objects.create(name=f"O'Name {n}", email=f"c{n}@example.com", profile={"tier": n % 3})
    Order.objects.bulk_create(Order(customer=customer, total=decimal.Decimal(n + k) / 4, placed_at=now)
                              for k in range(1 + n % 3))
    assert Customer.objects.get(pk=customer.pk).name == f"O'Name {n}"
    assert Customer.objects.get_or_create(email=customer.email)[0] == customer
    assert Customer.objects.filter(name__icontains=f"name {n}", active=True).exists()
    orders = Order.objects.filter(customer=customer)
    assert orders.count() == 1 + n % 3
    list(Customer.objects.filter(profile__tier=n % 3).order_by("-id")[:5])
    list(Customer.objects.filter(Q(email__startswith=f"c{n}") | Q(pk__in=[n, n + 1])).values_list("id", "name"))
    list(Order.objects.select_related("customer").filter(placed_at__gte=now - datetime.timedelta(seconds=1))[n:n + 10])
    list(Order.objects.filter(customer__email=customer.email, placed_at__year=now.year).order_by("total"))
    list(Customer.objects.annotate(orders=Count("order")).filter(orders__gt=n % 2, pk__gte=customer.pk))
    list(Customer.objects.filter(Exists(Order.objects.filter(customer=OuterRef("pk"), total__gt=n / 4)))[:3])
    orders.aggregate(Sum("total"))
    with transaction.atomic():
        order = orders.select_for_update().first()
        order.state = "paid"
        order.save()
        orders.update(total=F("total") + 1)
    orders.filter(state="new").delete()
