// The address's fragment holds all that the reader has chosen, so a reload or a link shows the same.

const FINGERPRINT = /^[0-9a-f]{16}$/i;

export function readRoute() {
	const [name, ...rest] = location.hash.slice(1).split("?");
	const given = Object.fromEntries(new URLSearchParams(rest.join("?")));
	const { database = "", user = "", fingerprint } = given;
	const valid = FINGERPRINT.test(fingerprint);
	return {
		name: name || "queries",
		order: given.order ?? "",
		direction: given.direction === "asc" ? "asc" : "desc",
		period: given.period === "recent" ? "recent_" : "",
		search: (given.search ?? "").replaceAll("\0", "").slice(0, 200),
		selected: valid ? { database, user, fingerprint: fingerprint.toLowerCase() } : null,
		malformed: fingerprint !== undefined && !valid,
	};
}

export function linkTo({ name, order, direction, period, search, selected }) {
	const parts = { order, direction: direction === "asc" && direction, period: period && "recent", search, ...selected };
	const query = new URLSearchParams(Object.entries(parts).filter(([, value]) => value));
	return `#${name}${String(query) && "?"}${query}`;
}

// A link to a query's detail. It keeps the choices that were made for the list of queries.
export function queryLink({ database, user, fingerprint }) {
	const route = readRoute();
	return fingerprint && linkTo({ ...route.name === "queries" && route, name: "queries", selected: { database, user, fingerprint } });
}
