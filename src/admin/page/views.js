// The three tables. A column is {name, label, cell, style}; `name` is the report's column that it sorts by.
import { badge, count, duration, el, isPooled, meter, note, owner, report, sql, toned } from "./parts.js";

const figure = (name, label, format, style) => ({ name, label, style, cell: row => format(row[name]) });
const failures = n => toned(n, "bad");
const plain = n => toned(n, "");

export function queryLink({ database, user, fingerprint }) {
	return fingerprint && `#queries?${new URLSearchParams({ database, user, fingerprint })}`;
}

function linked(row) {
	const href = queryLink(row);
	return el(href ? "a" : "span", { href, "data-focus": href }, sql(row.query ?? ""));
}

// Compares the last minutes with the time before them, once both have enough calls to mean something.
function slowdown(row) {
	const earlier = row.calls - row.recent_calls;
	const ratio = row.recent_mean_time / ((row.total_time - row.recent_total_time) / earlier);
	return earlier >= 20 && row.recent_calls >= 20 && ratio >= 1.5 && badge(`${ratio.toFixed(1)}× slower lately`, "warn");
}

function queryCell(row) {
	return [linked(row), note(slowdown(row), row.subxact_overflows > 0 && badge("subtransaction overflow", "bad"),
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
	return [linked(client), note([`#${client.id}`, owner(client), client.application_name].filter(Boolean).join(" · "))];
}

function stateCell({ state }) {
	return badge(state, state === "active" ? "good" : state === "idle" ? "" : "warn");
}

export const views = {
	queries: {
		order: "total_time",
		noun: "queries",
		hint: "Search SQL, pool or application",
		empty: "No queries yet. They appear as clients send them, while track_queries is on.",
		load: selection => report("queries", selection),
		columns: queryColumns,
	},
	pools: {
		order: "cl_waiting",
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
		order: "xact_time",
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
		],
	},
};
