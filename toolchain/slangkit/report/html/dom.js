// Strings become text nodes, and nothing here parses markup.

const DATA = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

/** `html("p.quiet", {title}, ...children)`; the attributes may be left out. */
function html(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const badge = (tone, text = tone, title = "") => html(`span.badge.${tone}`, { title }, text);
const number = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  }
  return groups;
}

/** Draw the first `step` items into `parent`. The button that it returns draws the next ones. */
function paged(parent, items, step, draw) {
  let shown = 0;
  const button = html("button.more", { type: "button", click: () => more(10 * step) });
  function more(count) {
    fill(parent, {}, items.slice(shown, shown + count).map(draw));
    shown += count;
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${number(items.length - shown)} left)`;
  }
  more(step);
  return button;
}

/** A `details` whose body is drawn when it is first opened. */
function folded(summary, draw) {
  const details = html("details", html("summary", summary));
  details.addEventListener("toggle", () => fill(details, {}, [draw()]), { once: true });
  return details;
}
