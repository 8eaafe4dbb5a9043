// Routing, polling and the table. The address's fragment holds the view and the selected query.
import { loadDetail } from "./detail.js";
import { count, duration, el, isPooled, report, sum, tiles, toned } from "./parts.js";
import { queryLink, views } from "./views.js";

const INTERVAL = 2000;
const ROWS = 100;
const $ = id => document.getElementById(id);
const state = { view: null, selected: null, order: "", direction: "desc", period: "", live: true };
let latest = 0; // only the newest refresh may draw
let timer;
let previous; // the traffic counters at an earlier refresh
let rates;

function sortBy(column) {
	const natural = column.style === "wide" ? "asc" : "desc";
	state.direction = column.name !== state.order ? natural : state.direction === "asc" ? "desc" : "asc";
	state.order = column.name;
	refresh();
}

function heading(column) {
	const button = el("button", { type: "button", "data-focus": column.name }, column.label);
	button.onclick = () => sortBy(column);
	const sort = column.name === state.order && `${state.direction}ending`;
	return el("th", { class: column.style, scope: "col", "aria-sort": sort }, button);
}

function tableRow(row, columns) {
	const link = queryLink(row);
	const selected = state.selected && link === queryLink(state.selected);
	const tr = el("tr", { class: link && (selected ? "link selected" : "link") },
		columns.map(column => el("td", { class: column.style, "data-label": column.label }, ...[column.cell(row)].flat())));
	if (link) tr.onclick = () => { if (getSelection().isCollapsed) location.hash = link; };
	return tr;
}

function drawTable(rows, totals) {
	const { view } = state;
	const columns = view.columns(state.period, totals);
	$("rows").replaceChildren(rows.length
		? el("table", {}, el("thead", {}, el("tr", {}, columns.map(heading))), el("tbody", {}, rows.map(row => tableRow(row, columns))))
		: el("p", { class: "empty" }, $("search").value ? "Nothing matches." : view.empty));
	$("count").textContent = `${rows.length} of ${count(rows.matched)} ${view.noun}` +
		(view === views.queries ? ` · counted since ${totals.since}` : "");
	if (document.activeElement !== $("order") || $("order").value !== state.order) {
		$("order").replaceChildren(...columns.map(column => new Option(`By ${column.label.toLowerCase()}`, column.name, false, column.name === state.order)));
	}
	$("order").onchange = () => sortBy(columns[$("order").selectedIndex]);
}

function measureRates(stats) {
	const now = { at: performance.now(), queries: sum(stats, "query_count"), time: sum(stats, "query_time") };
	if (previous && now.at - previous.at < INTERVAL / 2) return;
	if (previous && now.queries >= previous.queries) {
		const queries = now.queries - previous.queries;
		rates = { queries: queries / (now.at - previous.at) * 1000, mean: (now.time - previous.time) / queries };
	}
	previous = now;
}

function drawSummary(allPools, stats, totals, flags) {
	const pools = allPools.filter(isPooled);
	const open = ["sv_active", "sv_idle", "sv_used", "sv_tested", "sv_login"].reduce((n, column) => n + sum(pools, column), 0);
	measureRates(stats.filter(isPooled));
	$("summary").replaceChildren(...tiles([
		["Queries a second", count(rates?.queries)],
		["Mean query time", duration(rates?.mean)],
		["Errors, last 5 min", toned(totals.recent_errors, "bad")],
		["Clients", count(sum(pools, "cl_active") + sum(pools, "cl_waiting"))],
		["Clients waiting", toned(sum(pools, "cl_waiting"), "warn")],
		["Servers busy", count(sum(pools, "sv_active")), el("small", {}, ` of ${count(open)} open`)],
	]));
	$("state").textContent = flags.find(flag => flag.key !== "active" && flag.value === "yes")?.key ?? "";
	$("state").hidden = !$("state").textContent;
}

async function draw(turn) {
	const selection = { order: state.order, direction: state.direction, search: $("search").value, limit: ROWS };
	const [rows, detail, pools, stats, [totals], flags] = await Promise.all([state.view.load(selection),
		state.selected && loadDetail(state.selected), ...["pools", "stats_totals", "query_totals", "state"].map(name => report(name))]);
	if (turn !== latest) return;
	const focus = document.activeElement?.dataset.focus;
	drawSummary(pools, stats, totals, flags);
	drawTable(rows, totals);
	$("detail").replaceChildren(...detail ?? []);
	$("detail").hidden = !detail;
	document.body.classList.toggle("split", Boolean(detail));
	if (focus) document.querySelector(`[data-focus="${CSS.escape(focus)}"]`)?.focus({ preventScroll: true });
}

async function refresh() {
	const turn = ++latest;
	clearTimeout(timer);
	const problem = await draw(turn).then(() => "", error => `No answer from the pooler, so these figures are old: ${error.message}`);
	if (turn !== latest) return;
	$("problem").textContent = problem;
	$("problem").hidden = !problem;
	timer = setTimeout(poll, INTERVAL);
}

// Redrawing would take away the text that someone is copying.
function poll() {
	if (state.live && !document.hidden && getSelection().isCollapsed) refresh();
	else timer = setTimeout(poll, INTERVAL);
}

function route() {
	const [name, parameters] = location.hash.slice(1).split("?");
	const view = Object.hasOwn(views, name) ? views[name] : views.queries;
	const selected = Object.fromEntries(new URLSearchParams(parameters));
	if (view !== state.view) {
		Object.assign(state, { view, direction: "desc", order: (view === views.queries ? state.period : "") + view.order });
		Object.assign($("search"), { value: "", placeholder: view.hint });
	}
	state.selected = selected.fingerprint ? selected : null;
	for (const key in views) $(`tab-${key}`).ariaCurrent = views[key] === view ? "page" : null;
	$("period").hidden = view !== views.queries;
	refresh();
}

$("period").onclick = ({ target }) => {
	if (!target.matches("button")) return;
	const column = state.order.replace(/^recent_/, "");
	state.period = target.dataset.recent;
	state.order = state.period + (/^(calls|errors|(mean|p9.)_time)$/.test(column) ? column : "total_time");
	for (const button of $("period").children) button.ariaPressed = button === target;
	refresh();
};
$("live").onclick = () => {
	state.live = !state.live;
	Object.assign($("live"), { ariaPressed: state.live, textContent: state.live ? "Live" : "Frozen" });
};
$("search").oninput = () => {
	clearTimeout(timer);
	latest++;
	timer = setTimeout(refresh, 200);
};
addEventListener("keydown", ({ key }) => { if (key === "Escape" && state.selected) location.hash = "#queries"; });
addEventListener("hashchange", route);
route();
report("version").then(([row]) => { $("version").textContent = row.version; });
