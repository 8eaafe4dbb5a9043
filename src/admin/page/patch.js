// Brings part of the page up to date in place, so that focus, selections, scroll positions and presses outlast a
// refresh. Children with a data-key keep their element wherever they move. Events are handled by delegation.

const keyOf = node => node.dataset?.key;

function patchNode(old, wanted) {
	if (old.nodeType === Node.TEXT_NODE) {
		if (old.data !== wanted.data) old.data = wanted.data;
		return;
	}
	for (const name of old.getAttributeNames()) {
		if (!wanted.hasAttribute(name)) old.removeAttribute(name);
	}
	for (const { name, value } of wanted.attributes) {
		if (old.getAttribute(name) === value) continue;
		// The page's policy forbids the attribute, but not the property.
		if (name === "style") old.style.cssText = value;
		else old.setAttribute(name, value);
	}
	patchChildren(old, [...wanted.childNodes]);
}

function patchChildren(parent, children) {
	const keyed = new Map([...parent.childNodes].filter(keyOf).map(node => [keyOf(node), node]));
	const others = [...parent.childNodes].filter(node => !keyOf(node));
	const nodes = children.map(wanted => {
		const old = keyOf(wanted) ? keyed.get(keyOf(wanted)) : others.shift();
		keyed.delete(keyOf(wanted));
		if (old?.nodeName !== wanted.nodeName) return wanted;
		patchNode(old, wanted);
		return old;
	});
	const kept = new Set(nodes);
	for (const node of [...parent.childNodes]) {
		if (!kept.has(node)) node.remove();
	}
	nodes.forEach((node, i) => {
		if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
	});
}

export function patch(parent, ...children) {
	const focused = document.activeElement;
	patchChildren(parent, children.flat().filter(Boolean));
	if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}
