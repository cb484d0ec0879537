const PAUSE = 3000;
const PAUSE_UNSEEN = 15000;
const PATIENCE = 10000;

const stale = document.getElementById("stale");
let drawn = new Date();
let timer;

function warn(why) {
  const seconds = Math.round((new Date() - drawn) / 1000);
  const age = seconds < 120 ? `${seconds} seconds` : `${Math.round(seconds / 60)} minutes`;
  stale.textContent = `${why} This page is ${age} old.`;
  stale.hidden = false;
}

function draw(fresh) {
  const focused = document.activeElement.getAttribute("href");
  for (const part of document.querySelectorAll("[data-live]")) {
    part.replaceWith(fresh.getElementById(part.id) ?? part);
  }
  const links = [...document.querySelectorAll("a")];
  links.find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  drawn = new Date();
  stale.hidden = true;
}

// The title is kept up even where the page is not: in a tab that nobody sees, and under a selection.
async function refresh() {
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    if (!answer.ok && answer.status !== 400) throw new Error(answer.statusText);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    document.title = fresh.title;
    if (!getSelection().isCollapsed) warn("Not refreshing while text is selected.");
    else if (fresh.querySelectorAll("[data-live]").length !== document.querySelectorAll("[data-live]").length) location.reload();
    else draw(fresh);
  } catch {
    document.title = `(no answer) ${document.title.replace(/^\(no answer\) /, "")}`;
    warn("The daemon does not answer.");
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, document.hidden ? PAUSE_UNSEEN : PAUSE);
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.querySelector("form")?.addEventListener("change", ({ target }) => {
  const address = new URLSearchParams(new FormData(target.form));
  for (const [name, value] of [...address]) {
    if (!value || target.dataset.clears.split(" ").includes(name)) address.delete(name);
  }
  location.search = address;
});
timer = setTimeout(refresh, PAUSE);
