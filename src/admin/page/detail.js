// The panel about one query.
import { badge, bytes, chart, count, decimal, duration, el, note, owner, report, sql, tiles, toned } from "./parts.js";
import { linkTo } from "./route.js";

const BARS = 36;
let plan; // the latest that was asked for: {selected, lines, failure}

function section(title, aside, ...children) {
	return el("section", { "data-key": title }, el("h3", {}, title, note(aside)), ...children);
}

// Regroups the histogram into bars of equal width on a logarithmic scale. A bucket that spans two is shared out.
function distribution(query, buckets) {
	if (!buckets.length) return null;
	const low = Math.max(buckets[0].from_time, 1);
	const ratio = buckets.at(-1).to_time / low;
	const width = Math.max(1, Math.min(BARS, Math.floor(Math.log2(ratio) * 8)));
	const edge = i => low * ratio ** (i / width);
	const part = (bucket, time) => Math.min(Math.max((time - bucket.from_time) / (bucket.to_time - bucket.from_time), 0), 1);
	const below = i => i && Math.round(buckets.reduce((calls, bucket) => calls + bucket.calls * part(bucket, edge(i)), 0));
	const bars = Array.from({ length: width }, (_, i) => below(i + 1) - below(i)).map((value, i) => ({
		value,
		title: `${duration(edge(i))} to ${duration(edge(i + 1))}: ${count(value)} calls`,
		tone: edge(i) > query.p95_time ? "warn" : "",
	}));
	return section("Latency", "all time; amber is slower than p95",
		chart("Calls by latency", bars, [0, 1, 2, 3].map(i => duration(edge(i * width / 3)))));
}

function trend(title, minutes, column, format) {
	const bars = minutes.map(minute => ({
		value: minute[column] ?? 0,
		title: `${minute.minutes_ago} min ago: ${format(minute[column])}, ${count(minute.errors)} errors`,
	}));
	const peak = Math.max(0, ...bars.map(bar => bar.value));
	return section(title, `peak ${format(peak)}`, chart(title, bars, [`${minutes.length - 1} min ago`, "now"]));
}

function shares(title, rows, kind) {
	const lines = rows.filter(row => row.kind === kind)
		.map(row => el("p", { class: "share" }, el("span", {}, row.name || "(none)"), el("span", {}, count(row.count))));
	return lines.length ? section(title, "", lines) : null;
}

function rewriting(rows) {
	const lines = rows.map(row => el("p", { class: "share" },
		el("span", {}, badge(row.state, { prepared: "good", refused: "warn", slower: "warn" }[row.state]), " ", row.reason),
		el("span", {}, `${duration(row.simple_time)} simple, ${duration(row.prepared_time)} prepared`)));
	return section("Rewriting", "", lines.length ? lines : note("Not tried. auto_prepare is off, or this has not repeated as a simple query."));
}

function figures(query, period) {
	const sinceStart = [
		["max", duration(query.max_time)],
		["Rows a call", decimal(query.rows / query.calls)],
		["Idle in xact", duration(query.idle_in_xact_time)],
		["Sent", bytes(query.bytes_sent)],
		["Overflows", toned(query.subxact_overflows, "bad")],
	];
	return section(period ? "Last 5 min" : "All time", "", el("dl", { class: "tiles" }, tiles([
		["Calls", count(query[`${period}calls`])],
		["Total time", duration(query[`${period}total_time`])],
		["Queued", duration(query[`${period}wait_time`])],
		["Errors", toned(query[`${period}errors`], "bad")],
		...["p50", "p95", "p99"].map(rank => [rank, duration(query[`${period}${rank}_time`])]),
		...period ? [] : sinceStart,
	])));
}

const action = (name, text) => el("button", { type: "button", class: "action", "data-action": name }, text);
const quoted = text => `'${text.replaceAll("'", "''")}'`;

// It takes a server from the pool, so it is fetched only on request.
export async function fetchPlan(selected) {
	const where = `database = ${quoted(selected.database)} AND user = ${quoted(selected.user)}`;
	const outcome = await report("plan", { fingerprint: selected.fingerprint, where })
		.then(lines => ({ lines }), error => ({ failure: error.message }));
	plan = { selected: JSON.stringify(selected), ...outcome };
}

function planSection(selected) {
	const { lines, failure } = plan?.selected === JSON.stringify(selected) ? plan : {};
	return section("Plan", action("plan", lines ? "Ask again" : "Ask the server"),
		lines ? el("pre", { class: "plan" }, el("code", {}, lines.map(line => line.plan).join("\n")))
			: note(failure ?? "Its generic plan, for admins. The query is not run."));
}

function ruleSection({ fingerprint }) {
	const command = `SET RULE cap_${fingerprint.slice(0, 8)} = 'fingerprint=${fingerprint} max_active=1 expires=3600';`;
	return section("Contain it", action("copy", "Copy"), el("pre", {}, el("code", { id: "command" }, command)),
		note("On the console, this lets one run at a time for an hour. action=block stops it altogether."));
}

export async function loadDetail(route) {
	const { database, user, fingerprint } = route.selected;
	const reports = ["queries", "query_latency", "query_trend", "query_breakdown", "rewrites"];
	const [[query], buckets, minutes, breakdown, rewrites] = await Promise.all(reports.map(async name =>
		(await report(name, { fingerprint })).filter(row => row.database === database && row.user === user)));
	const heading = el("div", { "data-key": "heading" },
		el("h2", {}, fingerprint, el("a", { href: linkTo({ ...route, selected: null }) }, "Close")),
		query ? note(owner(query), ` · last seen ${query.last_seen}`) : note("This query is not in the statistics."));
	if (!query) return [heading];
	return [
		heading,
		el("pre", { "data-key": "text" }, sql(query.query)),
		figures(query, route.period),
		distribution(query, buckets),
		el("div", { class: "pair" }, trend("Calls a minute", minutes, "calls", count), trend("Mean time", minutes, "mean_time", duration)),
		shares("Errors by SQLSTATE", breakdown, "sqlstates"),
		shares("Errors by application", breakdown, "error_applications"),
		planSection(route.selected),
		ruleSection(query),
		rewriting(rewrites),
		shares("Applications", breakdown, "applications"),
		shares("Tags", breakdown, "tags"),
	];
}
