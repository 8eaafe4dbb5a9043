"""A small shop in SQLAlchemy. Usage: shop_sqlalchemy.py FIRST LAST, with libpq's variables set. Runs those rounds."""
import datetime
import decimal
import sys

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql

Base = orm.declarative_base()


class Customer(Base):
    __tablename__ = "customers"
    id = sa.Column(sa.Integer, primary_key=True)
    name = sa.Column(sa.String(40))
    email = sa.Column(sa.String(254))
    active = sa.Column(sa.Boolean, default=True)
    profile = sa.Column(postgresql.JSONB)
    orders = orm.relationship("Order", backref="customer")


class Order(Base):
    __tablename__ = "orders"
    id = sa.Column(sa.Integer, primary_key=True)
    customer_id = sa.Column(sa.ForeignKey("customers.id"))
    total = sa.Column(sa.Numeric(8, 2))
    state = sa.Column(sa.String(10), default="new")
    placed_at = sa.Column(sa.DateTime(timezone=True))


engine = sa.create_engine("postgresql+psycopg2://", future=True)
for n in range(int(sys.argv[1]), int(sys.argv[2])):
    now = datetime.datetime.now(datetime.timezone.utc)
    with orm.Session(engine) as session:
        customer = Customer(name=f"O'Name {n}", email=f"c{n}@example.com", profile={"tier": n % 3})
        customer.orders = [Order(total=decimal.Decimal(n + k) / 4, placed_at=now) for k in range(1 + n % 3)]
        session.add(customer)
        session.commit()
        assert customer.name == f"O'Name {n}" and len(customer.orders) == 1 + n % 3
        customers, orders = session.query(Customer), session.query(Order).filter_by(customer_id=customer.id)
        assert customers.filter_by(email=customer.email).options(orm.joinedload(Customer.orders)).one() is customer
        assert session.query(customers.filter(Customer.name.ilike(f"%name {n}")).exists()).scalar()
        assert orders.count() == 1 + n % 3
        customers.filter(Customer.profile["tier"].as_integer() == n % 3).order_by(Customer.id.desc()).limit(5).all()
        customers.filter(Customer.id.in_([n, n + 1])).options(orm.selectinload(Customer.orders)).all()
        customers.filter(Customer.orders.any(Order.total > n / 4)).first()
        session.query(Order).join(Customer).filter(Order.placed_at >= now).offset(n).limit(10).all()
        session.query(Order.state, sa.func.sum(Order.total)).filter(Order.customer_id >= customer.id).group_by(
            Order.state).having(sa.func.count() > n % 2).all()
        orders.with_for_update().first().state = "paid"
        orders.update({Order.total: Order.total + 1}, synchronize_session=False)
        orders.filter_by(state="new").delete(synchronize_session=False)
        session.commit()
