// What this tab remembers. A frame that may not use storage falls back on its window's name.

const PREFIX = "delirium-cds ";

function storage() {
  try {
    return window.sessionStorage;
  } catch {
    return null;
  }
}

export function remember(key, value, minutes) {
  const entry = JSON.stringify({ value, until: Date.now() + minutes * 60_000 });
  try {
    storage().setItem(PREFIX + key, entry);
    return true;
  } catch {
    return false;
  }
}

export function recall(key) {
  const store = storage();
  for (const name of Object.keys(store ?? {})) {
    if (name.startsWith(PREFIX) && JSON.parse(store[name]).until < Date.now()) store.removeItem(name);
  }
  return JSON.parse(store?.getItem(PREFIX + key) ?? "{}").value;
}

export function forget(key) {
  storage()?.removeItem(PREFIX + key);
}

// Only a launch's ticket is ever put in the name, which the EHR's sign-in page can read.
export function leaveTicket(state, ticket) {
  if (!remember(`launch ${state}`, ticket, 15)) {
    window.name = PREFIX + JSON.stringify({ state, ticket, name: window.name });
  }
}

export function takeTicket(state) {
  if (!storage() && window.name.startsWith(PREFIX)) {
    const left = JSON.parse(window.name.slice(PREFIX.length));
    window.name = left.name;
    return left.state === state ? left.ticket : undefined;
  }
  const ticket = recall(`launch ${state}`);
  forget(`launch ${state}`);
  return ticket;
}
