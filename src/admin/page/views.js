// The tables. A column is {name, label, cell, style}; `name` is the report's column that it sorts by.
import { badge, count, duration, el, isolated, isPooled, meter, note, owner, report, sql, toned } from "./parts.js";
import { queryLink } from "./route.js";

const figure = (name, label, format, style) => ({ name, label, style, cell: row => format(row[name]) });
const failures = n => toned(n, "bad");
const plainly = value => String(value ?? "–");
const plain = n => toned(n, "");

const queryKey = row => [row.database, row.user, row.fingerprint].join("/");

function linked(row) {
	const href = queryLink(row);
	return el(href ? "a" : "span", { href }, sql(row.query ?? ""));
}

function queryCell(row) {
	return [linked(row), note(row.slower && badge("slower lately", "warn"), row.subxact_overflows > 0 && badge("subtransaction overflow", "bad"),
		row.prepared_calls > 0 && badge("prepared", "good"), owner(row))];
}

function queryColumns(period, totals) {
	const total = `${period}total_time`;
	return [
		{ name: "query", label: "Query", style: "wide", cell: queryCell },
		{ name: total, label: "Total time", cell: row => [duration(row[total]), meter(row[total] / totals[total])] },
		figure(`${period}calls`, "Calls", count),
		figure(`${period}mean_time`, "Mean", duration),
		figure(`${period}p95_time`, "p95", duration, "extra"),
		figure(`${period}p99_time`, "p99", duration, "extra"),
		...period ? [] : [figure("rows", "Rows", count, "extra"), figure("wait_time", "Queued", duration, "extra")],
		figure(`${period}errors`, "Errors", failures),
	];
}

async function loadQueries(selection, findings) {
	const rows = await report("queries", selection);
	const slower = new Set((await findings).filter(finding => finding.kind === "slower").map(queryKey));
	for (const row of rows) row.slower = slower.has(queryKey(row));
	return rows;
}

function poolCell(pool) {
	const waiters = pool.waiters.slice(0, 5).map(client =>
		note(badge(`waiting ${duration(client.wait_time)}`, "warn"), `#${client.id} ${client.application_name}`));
	return [el("strong", {}, pool.database), note(`${pool.user} · ${pool.pool_mode} pooling`), waiters];
}

function serversCell(pool) {
	const open = pool.sv_active + pool.sv_idle + pool.sv_used + pool.sv_tested + pool.sv_login;
	return [`${count(pool.sv_active)} of ${count(open)}`, meter(pool.sv_active / open)];
}

async function loadPools(selection) {
	const [rows, clients] = await Promise.all([report("pools", selection), report("activity", { order: "wait_time", limit: 500 })]);
	const pools = rows.filter(isPooled);
	const waiting = clients.filter(client => client.wait_event === "pool" || client.wait_event === "pause");
	for (const pool of pools) {
		pool.waiters = waiting.filter(client => client.database === pool.database && client.user === pool.user);
	}
	return Object.assign(pools, { matched: rows.matched - (rows.length - pools.length) });
}

function clientCell(client) {
	return [linked(client), note(`#${client.id} · `, owner(client), client.application_name && [" · ", isolated(client.application_name)])];
}

function stateCell({ state }) {
	return badge(state, state === "active" ? "good" : state === "idle" ? "" : "warn");
}

export const views = {
	queries: {
		order: period => `${period}total_time`,
		key: queryKey,
		noun: "queries",
		hint: "Search SQL, pool or application",
		empty: "No queries yet. They appear as clients send them, while track_queries is on.",
		load: loadQueries,
		columns: queryColumns,
	},
	pools: {
		order: () => "cl_waiting",
		key: queryKey,
		noun: "pools",
		hint: "Search database or user",
		empty: "No pools yet.",
		load: loadPools,
		columns: () => [
			{ name: "database", label: "Pool", style: "wide", cell: poolCell },
			figure("cl_active", "Clients", plain),
			figure("cl_waiting", "Waiting", n => toned(n, "warn")),
			{ name: "maxwait", label: "Longest wait", cell: pool => toned(pool.maxwait * 1e6 + pool.maxwait_us, "warn", duration) },
			{ name: "sv_active", label: "Servers busy", cell: serversCell },
			figure("sv_idle", "Idle", plain, "extra"),
			figure("sv_login", "Logging in", plain, "extra"),
		],
	},
	activity: {
		order: () => "xact_time",
		key: client => String(client.id),
		noun: "clients",
		hint: "Search SQL, application, state or pin",
		empty: "No clients are connected.",
		load: selection => report("activity", selection),
		columns: () => [
			{ name: "query", label: "Client", style: "wide", cell: clientCell },
			{ name: "state", label: "State", style: "left double", cell: stateCell },
			figure("wait_event", "Waits for", event => event || "–", "left"),
			figure("query_time", "Query", duration),
			figure("xact_time", "Transaction", duration),
			{ name: "subxacts", label: "Subxacts", cell: row => row.subxact_overflow ? badge(`${row.subxacts} overflow`, "bad") : plain(row.subxacts) },
			figure("pinned", "Pinned", reason => reason ? badge(reason, "warn") : "–", "left"),
			figure("blocks", "Blocks", n => toned(n, "warn")),
			figure("server_pid", "server_pid", plainly, "extra"),
		],
	},
	blockers: {
		order: () => "held_time",
		key: client => String(client.id),
		noun: "clients",
		hint: "Search SQL, application or address",
		empty: "Nobody is waiting for a server.",
		load: selection => report("blockers", selection),
		columns: () => [
			{ name: "query", label: "Client", style: "wide", cell: clientCell },
			{ name: "state", label: "State", style: "left double", cell: stateCell },
			{ name: "addr", label: "Address", style: "left double", cell: client => `${client.addr}:${client.port}` },
			figure("server_pid", "server_pid", plainly),
			figure("held_time", "Holding for", duration),
			figure("idle_time", "Idle for", duration),
			figure("blocks", "Blocks", n => toned(n, "warn")),
			figure("wait_time", "Waiting for", duration),
		],
	},
	rules: {
		order: () => "matched",
		key: rule => rule.name,
		noun: "rules",
		hint: "Search name or definition",
		empty: "There are no rules. A query's detail has the command for one.",
		load: selection => report("rules", selection),
		columns: () => [
			{ name: "name", label: "Rule", style: "wide", cell: rule => [el("strong", {}, rule.name), note(rule.definition)] },
			figure("source", "From", plainly, "left"),
			figure("matched", "Matched", plain),
			figure("queued", "Queued", n => toned(n, "warn")),
			figure("refused", "Refused", failures),
			figure("timed_out", "Timed out", failures),
			figure("expires_in", "Expires in", seconds => duration(seconds === null ? null : seconds * 1e6)),
		],
	},
};
