// Talks to the server, and keeps the place in the URL's fragment so that every view can be linked to.

export const permissions = { changes: false };
export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const query = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
export const link = (fields) => `#${query(fields)}`;
export const linkToItem = (queue, key) => link({ ...place(), in: queue, item: key });
export const go = (fields) => { location.hash = link(fields); };

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The dashboard's server does not answer.");
  });
  if (response.status === 401) location.reload();
  const body = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (body.error) throw new Error(body.error);
  return body;
}

export const read = (name, fields = {}) => ask(`api/${name}?${query(fields)}`);

let toastTimer;

function toast(text) {
  const output = document.getElementById("toast");
  output.textContent = text;
  output.togglePopover(false);
  output.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => output.hidePopover(), 4000);
}

// `describe` words the outcome, given how many things changed.
export async function change(action, fields, describe) {
  try {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) };
    toast(describe((await ask(`api/changes/${action}`, options)).changed));
  } catch (error) {
    toast(error.message);
  }
  dispatchEvent(new Event("changed"));
}
