// Formatting and small elements. Text from the pooler only ever becomes a text node or an attribute's value.

export function el(tag, attributes, ...children) {
	const node = document.createElement(tag);
	for (const [name, value] of Object.entries(attributes)) {
		if (value) node.setAttribute(name, value);
	}
	node.append(...children.flat().filter(child => child || child === 0));
	return node;
}

const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const NONE = "–";

function scaled(value, units) {
	if (!Number.isFinite(value)) return NONE;
	const [size, unit] = units.findLast(([size]) => value >= size * 0.9995) ?? units[0];
	return `${short.format(value / size)} ${unit}`;
}

export const duration = usec => scaled(usec, [[1, "µs"], [1e3, "ms"], [1e6, "s"], [6e7, "min"], [3.6e9, "h"]]);
export const bytes = n => scaled(n, [[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"], [1e12, "TB"]]);
export const count = n => !Number.isFinite(n) ? NONE : n < 1e5 ? Math.round(n).toLocaleString("en") : compact.format(n);
export const decimal = n => Number.isFinite(n) ? compact.format(n) : NONE;
export const sum = (rows, column) => rows.reduce((total, row) => total + row[column], 0);
export const note = (...children) => el("span", { class: "note" }, ...children);
export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);
export const toned = (n, tone, format = count) => el("span", { class: n ? tone : "zero" }, format(n));
export const isPooled = row => row.database !== "pgbouncer"; // and not the console
// A name in a script that is written from the right must not turn round what stands beside it.
export const isolated = text => /[^\0-\x7f]/.test(text) ? el("bdi", {}, text) : text;
export const owner = row => el("span", {}, row.database ? [isolated(row.user), " @ ", isolated(row.database)] : "all pools");

export function tiles(figures) {
	return figures.map(([label, ...value]) => el("div", {}, el("dt", {}, label), el("dd", {}, ...value)));
}

export function meter(fraction) {
	const fill = el("span", {});
	fill.style.width = `${Math.min(fraction || 0, 1) * 100}%`;
	return el("span", { class: "meter" }, fill);
}

// Each bar is {value, title, tone}. The labels are spread evenly under the chart.
export function chart(name, bars, labels) {
	const highest = Math.max(...bars.map(bar => bar.value));
	const columns = bars.map(bar => {
		const fill = el("span", { class: bar.tone });
		fill.style.height = bar.value ? `max(2px, ${bar.value / highest * 100}%)` : "0";
		return el("div", { title: bar.title }, fill);
	});
	return [el("div", { class: "chart", role: "img", "aria-label": name }, columns),
		el("div", { class: "axis note" }, labels.map(label => el("span", {}, label)))];
}

const KEYWORDS = new Set(`all alter and any as asc begin between by call case commit conflict copy create cross delete
	desc distinct do drop else end except exists for from full group having ilike in inner insert intersect interval into
	is join lateral left like limit listen locked merge not null offset on or order outer over release returning
	right rollback savepoint select set skip table then to union update using values when where with`.split(/\s+/));

export function sql(text) {
	return el("code", {}, text.split(/("[^"]*"|'[^']*'|\$\d+|[\p{L}\p{M}\p{N}_]+)/u).map(token => {
		if (KEYWORDS.has(token.toLowerCase())) return el("span", { class: "keyword" }, token);
		return /^\$\d+$/.test(token) ? el("span", { class: "parameter" }, token) : isolated(token);
	}));
}

// One report of the JSON API as an array of objects. `matched` counts the rows before the limit.
export async function report(name, parameters = {}) {
	const url = new URL(`api/${name}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
	const response = await fetch(url, { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(15000) });
	if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
	const { columns, rows, matched } = await response.json();
	return Object.assign(rows.map(row => Object.fromEntries(columns.map((column, i) => [column, row[i]]))), { matched });
}
