\set x random(1,300000)
BEGIN;
select o.id, c.name, r.name, p.name, o.total from orders o join customers c on c.id=o.customer join regions r on r.id=c.region join products p on p.id=o.product where o.id = :x;
COMMIT;
