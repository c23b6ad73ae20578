// Fetches the page again and swaps its content. Unlike a reload, that keeps the keyboard's place
// and what is typed in the search box, and it survives a restart of the server.

const PAUSE_MILLIS = 5000;
const PATIENCE_MILLIS = 20000;
const main = document.querySelector("main");

async function refresh() {
  const address = location.origin + location.pathname + location.search;
  const answer = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MILLIS) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh.hasAttribute("data-live")) return location.reload();
  // Somebody is about to copy a command.
  if (!getSelection().isCollapsed && main.contains(getSelection().anchorNode)) return;

  const focused = document.activeElement;
  const place = controlsLike(focused).indexOf(focused);
  main.replaceChildren(...fresh.childNodes);
  controlsLike(focused)[place]?.focus({ preventScroll: true });
  document.title = page.title;
}

function controlsLike(element) {
  const target = (control) => control.href ?? control.formAction;
  return [...main.querySelectorAll("a, button")].filter((each) => target(each) === target(element));
}

async function keepFresh() {
  if (!document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepFresh, PAUSE_MILLIS);
}

setTimeout(keepFresh, PAUSE_MILLIS);
