\set x random(0, 99999)
select note from parted where id = :x;
