// Polling, the table and the reader's actions.
import { fetchPlan, loadDetail } from "./detail.js";
import { count, el, report } from "./parts.js";
import { patch } from "./patch.js";
import { linkTo, readRoute } from "./route.js";
import { setStatus, status } from "./status.js";
import { findings, summary } from "./summary.js";
import { views } from "./views.js";

const INTERVAL = 2000;
const ROWS = 100;
const FINDINGS = 8;
const $ = id => document.getElementById(id);
let route, view;
let latest = 0; // only the newest refresh may draw
let timer, watchdog;
let started; // when the pooler did
let released = Promise.resolve(); // settles once no button of the pointer is down
let opener; // what had the focus, and how far the page was scrolled, before the detail opened

const columns = (totals = {}) => view.columns(route.period, totals);
const order = () => columns().some(column => column.name === route.order) ? route.order : view.order(route.period);
const sameQuery = (a, b) => ["database", "user", "fingerprint"].every(key => a?.[key] === b?.[key]);

function heading(column) {
	const sort = column.name === order() && `${route.direction}ending`;
	return el("th", { class: column.style, scope: "col", "aria-sort": sort },
		el("button", { type: "button", "data-action": "sort", "data-column": column.name }, column.label));
}

function tableRow(row, shown) {
	const style = row.fingerprint && (sameQuery(row, route.selected) ? "link selected" : "link");
	return el("tr", { class: style, "data-key": view.key(row) },
		shown.map(column => el("td", { class: column.style, "data-label": column.label }, ...[column.cell(row)].flat())));
}

function drawTable(rows, totals) {
	const shown = columns(totals);
	patch($("rows"), rows.length
		? el("table", {}, el("thead", {}, el("tr", {}, shown.map(heading))), el("tbody", {}, rows.map(row => tableRow(row, shown))))
		: el("p", { class: "empty" }, route.search ? "Nothing matches." : view.empty));
	$("count").textContent = `${rows.length} of ${count(rows.matched)} ${view.noun}` +
		(view === views.queries ? ` · counted since ${totals.since}` : "");
	patch($("order"), shown.map(column => new Option(`By ${column.label.toLowerCase()}`, column.name)));
	$("order").value = order();
}

function drawDetail(detail) {
	const opens = detail && $("detail").hidden;
	if (opens) opener = { node: document.activeElement, scrolled: scrollY };
	patch($("detail"), detail ?? []);
	$("detail").hidden = !detail;
	document.body.classList.toggle("split", Boolean(detail));
	if (opens) $("detail").querySelector("h2 a").focus();
	if (detail || !opener) return;
	opener.node.focus({ preventScroll: true });
	scrollTo(0, opener.scrolled);
	opener = null;
}

async function draw(turn) {
	// This one goes alone, so that a password that has changed costs one failed login.
	const [totals] = await report("query_totals");
	const selection = { order: order(), direction: route.direction, search: route.search, limit: ROWS };
	const found = report("findings", { limit: ROWS });
	const [rows, detail, pools, stats, flags, allFindings] = await Promise.all([view.load(selection, found),
		route.selected && loadDetail(route), ...["pools", "stats_totals", "state"].map(name => report(name)), found]);
	await released;
	if (turn !== latest) return;
	if (started && started !== totals.started) setStatus({ restartedAt: totals.started });
	started = totals.started;
	patch($("summary"), summary(pools, stats, totals));
	patch($("findings"), findings(Object.assign(allFindings.slice(0, FINDINGS), { matched: allFindings.matched })));
	$("state").textContent = flags.find(flag => flag.key !== "active" && flag.value === "yes")?.key ?? "";
	$("state").hidden = !$("state").textContent;
	drawTable(rows, totals);
	drawDetail(detail);
}

async function refresh() {
	if (status.loggedOut) return;
	const turn = ++latest;
	clearTimeout(timer);
	watchdog ??= setTimeout(() => setStatus({ problem: "it is taking too long" }), INTERVAL);
	const failure = await draw(turn).catch(error => error);
	if (turn !== latest) return;
	watchdog = clearTimeout(watchdog);
	setStatus({ problem: failure?.message ?? "", loggedOut: failure?.status === 401 });
	timer = setTimeout(poll, INTERVAL);
}

// New figures would change the text that someone is copying.
function poll() {
	if (!status.frozen && !status.held && !document.hidden) refresh();
	else timer = setTimeout(poll, INTERVAL);
}

function follow() {
	const before = view;
	route = readRoute();
	const known = Object.hasOwn(views, route.name);
	if (!known) route.name = "queries";
	view = views[route.name];
	if (view !== before) {
		patch($("rows"), el("p", { class: "empty" }, "Loading…"));
		$("count").textContent = "";
	}
	if (!route.selected) drawDetail(null);
	$("stray").hidden = known && !route.malformed;
	$("search").placeholder = view.hint;
	if ($("search").value !== route.search) $("search").value = route.search;
	for (const key in views) $(`tab-${key}`).ariaCurrent = views[key] === view ? "page" : null;
	$("period").hidden = view !== views.queries;
	for (const button of $("period").children) button.ariaPressed = button.dataset.recent === route.period;
	refresh();
}

// Sorting and searching leave no steps in the browser's history.
function choose(changes) {
	const link = linkTo({ ...route, ...changes });
	if (link === location.hash) refresh();
	else location.replace(link);
}

function sortBy(name) {
	const natural = columns().find(column => column.name === name).style === "wide" ? "asc" : "desc";
	choose({ order: name, direction: name !== order() ? natural : route.direction === "asc" ? "desc" : "asc" });
}

const actions = {
	sort: button => sortBy(button.dataset.column),
	period({ dataset: { recent } }) {
		const column = order().replace(/^recent_/, "");
		choose({ period: recent, order: column === "query" ? column : recent + column });
	},
	freeze: () => setStatus({ frozen: !status.frozen }),
	dismiss: () => setStatus({ restartedAt: "" }),
	login: () => location.reload(),
	plan: () => fetchPlan(route.selected).then(refresh),
	copy() {
		getSelection().selectAllChildren($("command"));
		navigator.clipboard?.writeText($("command").textContent).catch(() => {});
	},
};

addEventListener("click", ({ target }) => {
	const button = target.closest("[data-action]");
	if (button) actions[button.dataset.action](button);
	else if (!target.closest("a") && getSelection().isCollapsed) {
		const link = target.closest("tr.link")?.querySelector("a");
		link?.focus({ preventScroll: true });
		link?.click();
	}
});
// A row must not move away between a press and its release.
addEventListener("pointerdown", () => {
	released = new Promise(resolve => {
		for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(resolve), { once: true });
		setTimeout(resolve, INTERVAL / 2);
	});
});
document.addEventListener("selectionchange", () => setStatus({ held: !getSelection().isCollapsed }));
$("order").onchange = () => sortBy($("order").value);
$("search").oninput = () => {
	clearTimeout(timer);
	latest++;
	timer = setTimeout(() => choose({ search: $("search").value }), 200);
};
addEventListener("keydown", ({ key }) => { if (key === "Escape" && route.selected) location.hash = linkTo({ ...route, selected: null }); });
addEventListener("hashchange", follow);
follow();
report("version").then(([row]) => { $("version").textContent = row.version; }, () => {});
