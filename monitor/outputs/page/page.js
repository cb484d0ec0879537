const PAUSE = 3000;

async function refresh() {
  // Not while nobody looks, nor from under somebody who is copying text.
  if (!document.hidden && getSelection().isCollapsed) {
    try {
      const answer = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
      if (!answer.ok) throw new Error(answer.statusText);
      const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
      const focused = document.activeElement.id;
      document.title = fresh.title;
      document.querySelector("main").replaceWith(fresh.querySelector("main"));
      document.getElementById(focused)?.focus({ preventScroll: true });
      document.getElementById("unreachable").hidden = true;
    } catch {
      document.getElementById("unreachable").hidden = false;
    }
  }
  setTimeout(refresh, PAUSE);
}

setTimeout(refresh, PAUSE);
