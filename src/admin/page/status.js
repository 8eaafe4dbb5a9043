// Says how fresh the figures are: on the button in the header, and in the notice below it.
import { el } from "./parts.js";
import { patch } from "./patch.js";

const $ = id => document.getElementById(id);

export const status = {
	frozen: false, // by the reader
	held: false, // while text is selected
	problem: "",
	loggedOut: false,
	restartedAt: "",
};

function label() {
	if (status.loggedOut) return "Logged out";
	if (status.frozen) return "Frozen";
	if (status.problem) return "No answer";
	return status.held ? "Held for your selection" : "Live";
}

function notice() {
	const action = (name, text) => el("button", { type: "button", "data-action": name }, text);
	if (status.loggedOut) return [el("span", {}, "The pooler no longer accepts this password, so the page has stopped. "), action("login", "Log in again")];
	if (status.problem) return [el("span", {}, `No answer from the pooler, so any figures here are old: ${status.problem}`)];
	if (status.restartedAt) return [el("span", {}, `The pooler restarted at ${status.restartedAt}. Its counters began again, unless it kept them. `), action("dismiss", "Dismiss")];
	return [];
}

export function setStatus(changes) {
	Object.assign(status, changes);
	Object.assign($("live"), { textContent: label(), ariaPressed: label() === "Live" });
	patch($("problem"), notice());
	$("problem").hidden = !$("problem").hasChildNodes();
}
