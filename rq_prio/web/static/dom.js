// Builds the page from nodes. Strings only ever become text nodes, so users' text stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

// el("a.button.small", { href }, "text"); the attributes may be left out.
export function el(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Replaces only the children that differ, so that a refresh keeps focus, scrolling and open details elsewhere.
export function show(parent, ...children) {
  const wanted = children.flat().filter(Boolean);
  wanted.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > wanted.length) parent.lastElementChild.remove();
}

export const badge = (text, tone = text) => el(`span.badge.${tone}`, text);
export const empty = (text) => el("p.empty", text);
export const button = (label, onclick, disabled = false) => el("button", { type: "button", onclick, disabled }, label);
export const card = (title, aside, ...body) => el("section.card", el("header", el("h2", title), aside), body);

// A header that starts with ">" makes a column of figures.
export function table(headers, rows) {
  const kind = (index) => (headers[index].startsWith(">") ? ".figure" : "");
  const head = headers.map((header, index) => el(`th${kind(index)}`, header.replace(">", "")));
  const body = rows.map((cells) => el("tr", cells.map((cell, index) => el(`td${kind(index)}`, cell))));
  return el("div.scroller", el("table", el("thead", el("tr", head)), el("tbody", body)));
}
