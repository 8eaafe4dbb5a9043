"""The soak's database, and the audit of what its clients were told."""
import enum
from dataclasses import dataclass, field

from support.postgres import Cluster

ACCOUNTS = 200
OWNERS = 100

# The ledger has no key, so that a transfer which ran twice is there twice.
SCHEMA = f"""
create table accounts as select id, 0::bigint as balance from generate_series(1, {ACCOUNTS}) id;
alter table accounts add primary key (id);
create table ledger (owner int, serial int, low int, high int, amount int);
create table notes as select owner, 'note of ' || owner as note from generate_series(0, {OWNERS}) owner;
alter table notes add primary key (owner);
create function transfer(int, int, int, int, int) returns int language sql as $$
    update accounts set balance = balance - $5 where id = $3;
    update accounts set balance = balance + $5 where id = $4;
    insert into ledger values ($1, $2, $3, $4, $5) returning serial $$;
"""
UNBALANCED = """
select id from accounts left join (
    select id, sum(amount) from (select low, -amount from ledger union all select high, amount from ledger)
    as moves (id, amount) group by id) as sums using (id)
where balance <> coalesce(sum, 0)
"""


class Violation(Exception):
    """The pooler broke a promise."""


class Outcome(enum.Enum):
    """What a client knows of a transfer. The value is how many times it may be in the ledger."""

    ABORTED = (0,)
    IN_DOUBT = (0, 1)
    ACKNOWLEDGED = (1,)


@dataclass
class Bank:
    """`name` is its database in the pooler, and `outcomes` has every transfer by owner and serial number."""

    name: str
    server: Cluster
    outcomes: dict[tuple[int, int], Outcome] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.server.sql(SCHEMA)

    def audit(self) -> None:
        rows = self.server.sql("select owner, serial, count(*) from ledger group by 1, 2", user="postgres")
        found = {(owner, serial): count for owner, serial, count in rows}
        for key in found.keys() | self.outcomes.keys():
            outcome, count = self.outcomes.get(key, Outcome.ABORTED), found.get(key, 0)
            if count not in outcome.value:
                raise Violation(f"{self.name}: transfer {key} was {outcome.name} and is in the ledger {count} time(s)")
        if accounts := self.server.sql(UNBALANCED, user="postgres"):
            raise Violation(f"{self.name}: only part of a transfer was committed, in the accounts {accounts}")
