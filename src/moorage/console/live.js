const live = document.getElementById("live");
const contact = document.getElementById("contact");
let tag = null;
let heard = new Date();

// What the reader has opened or focused must survive an update.
function replace(fresh) {
  const describe = (element) => element.tagName + (element.getAttribute("href") ?? "") + element.textContent;
  const focused = live.contains(document.activeElement) ? describe(document.activeElement) : null;
  const opened = new Set([...live.querySelectorAll("details[open] > summary")].map(describe));
  live.replaceChildren(...fresh.childNodes);
  for (const summary of live.querySelectorAll("summary")) summary.parentElement.open ||= opened.has(describe(summary));
  [...live.querySelectorAll("a, button, summary")].find((found) => describe(found) === focused)?.focus({ preventScroll: true });
}

let isPressed = false;
addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => (isPressed = false));

async function poll() {
  try {
    const headers = tag ? { "If-None-Match": tag } : {};
    const answer = await fetch(location.href, { headers, signal: AbortSignal.timeout(4000) });
    if (answer.status === 401 || answer.status === 403) return location.reload();
    if (answer.status !== 304) {
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      const fresh = page.getElementById("live");
      if (!fresh || page.body.dataset.page === "sign-in") throw new Error("no page");
      if (page.body.dataset.page !== document.body.dataset.page) return location.reload();
      // A click must land on what was under the pointer when it was pressed.
      if (!isPressed) {
        tag = answer.headers.get("ETag");
        document.title = page.title;
        replace(fresh);
      }
    }
    heard = new Date();
    contact.hidden = true;
  } catch {
    contact.textContent = `Lost contact with the console. This page is as it was at ${heard.toLocaleTimeString()}.`;
    contact.hidden = false;
  }
  document.body.classList.toggle("stale", !contact.hidden);
  setTimeout(poll, document.hidden ? 5000 : 700);
}

if (document.body.dataset.page !== "sign-in" && !("once" in document.body.dataset)) setTimeout(poll, 700);

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
  }
});
