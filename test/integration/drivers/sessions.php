<?php
// See test_session_drivers.py.
$all = [];
for ($i = 0; $i < 4; $i++) {
	$all[] = new PDO("pgsql:", null, null, [PDO::ATTR_ERRMODE => PDO::ERRMODE_EXCEPTION]);
	$all[$i]->exec("set app.tenant = $i");
}
foreach ($all as $i => $own) {
	$other = $all[($i + 1) % count($all)];
	$seen = "";

	// Freeing the statement sends DEALLOCATE, which must not fail the transaction.
	$own->beginTransaction();
	$own->exec("create temp table mine (id serial, note text)");
	$own->prepare("insert into mine (note) values (? || current_setting('app.tenant'))")->execute(["temp"]);
	$own->commit();
	$own->prepare("select pg_advisory_lock(?)")->execute([$own->lastInsertId()]);
	$own->exec("listen news");

	$tenants = array_map(fn ($pdo) => $pdo->prepare("select current_setting('app.tenant')::int + ?"), $all);
	foreach ([0, 4] as $n) {
		foreach ($tenants as $tenant) {
			$tenant->execute([$n]);
			$seen .= $tenant->fetchColumn();
		}
	}
	$other->exec("notify news, 'hello'");
	echo implode(" ", [$seen, $own->query("select note from mine")->fetchColumn(),
		$other->query("select pg_try_advisory_lock(1)")->fetchColumn() ? "free" : "locked",
		$own->pgsqlGetNotify(PDO::FETCH_ASSOC, 30000)["payload"]]), "\n";
	$own->exec("drop table mine; unlisten news; select pg_advisory_unlock(1)");
}
