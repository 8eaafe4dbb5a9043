// See test_session_drivers.py.
const { once } = require("events");
const { Client } = require("pg");

async function value(client, query) {
	return Object.values((await client.query(query)).rows[0])[0];
}

async function main() {
	const all = [0, 1, 2, 3].map(() => new Client({ statement_timeout: 60000 }));

	for (const [i, client] of all.entries()) {
		await client.connect();
		await client.query("select set_config($1, $2, $3)", ["app.tenant", i, false]);
	}
	for (const [i, own] of all.entries()) {
		const other = all[(i + 1) % all.length];
		const text = "select current_setting('app.tenant')::int + $1";

		await own.query("create temp table mine as select 'temp' || current_setting('app.tenant')");
		await own.query("select pg_advisory_lock($1)", [1]);
		await own.query("listen news");

		const seen = await Promise.all(
			[0, 4].flatMap((n) => all.map((client) => value(client, { name: "tenant", text, values: [n] }))));
		const [[news]] = await Promise.all([once(own, "notification"), other.query("notify news, 'hello'")]);
		console.log(seen.join(""), await value(own, "table mine"),
			await value(other, "select pg_try_advisory_lock(1)") ? "free" : "locked", news.payload);
		await own.query("drop table mine; unlisten news; select pg_advisory_unlock(1)");
	}
	await Promise.all(all.map((client) => client.end()));
}

main();
