\set owner case when random(1, 50) = 1 then 0 else random(1, 20000) end
select id, note from skewed where owner = :owner order by id desc limit 3;
