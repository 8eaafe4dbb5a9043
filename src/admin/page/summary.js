// The top of the page: the figures for the whole process, and the findings.
import { badge, count, duration, el, isPooled, note, owner, sql, sum, tiles, toned } from "./parts.js";
import { queryLink } from "./route.js";

const SHORTEST_SPAN = 1000;
let previous; // the traffic counters at an earlier refresh
let rates;

function measureRates(stats) {
	const now = { at: performance.now(), queries: sum(stats, "query_count"), time: sum(stats, "query_time") };
	if (previous && now.at - previous.at < SHORTEST_SPAN) return;
	const queries = now.queries - previous?.queries;
	rates = queries >= 0 ? { queries: queries / (now.at - previous.at) * 1000, mean: (now.time - previous.time) / queries } : undefined;
	previous = now;
}

export function summary(allPools, stats, totals) {
	const pools = allPools.filter(isPooled);
	const open = ["sv_active", "sv_idle", "sv_used", "sv_tested", "sv_login"].reduce((n, column) => n + sum(pools, column), 0);
	measureRates(stats.filter(isPooled));
	return tiles([
		["Queries a second", count(rates?.queries)],
		["Mean query time", duration(rates?.mean)],
		["Errors, last 5 min", toned(totals.recent_errors, "bad")],
		["Clients", count(sum(pools, "cl_active") + sum(pools, "cl_waiting"))],
		["Clients waiting", toned(sum(pools, "cl_waiting"), "warn")],
		["Servers busy", count(sum(pools, "sv_active")), el("small", {}, ` of ${count(open)} open`)],
	]);
}

function finding(row) {
	const href = queryLink(row);
	return el("li", { "data-key": [row.kind, row.database, row.user, row.fingerprint].join("/") },
		el("p", {}, badge(row.kind.replaceAll("_", " "), row.kind === "rewrite_gain" ? "good" : "warn"), " ", row.finding),
		href && el("a", { href, class: "one-line" }, sql(row.query)),
		note(owner(row), " · ", row.advice));
}

export function findings(rows) {
	if (!rows.length) return [el("h2", {}, "Findings ", note("Nothing needs attention."))];
	return [el("h2", {}, "Findings ", note(rows.matched > rows.length && `the first ${rows.length} of ${count(rows.matched)}`)),
		el("ul", {}, rows.map(finding))];
}
