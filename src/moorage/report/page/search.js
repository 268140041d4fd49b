const STATES = new Set("new changed unchanged removed short preview create update delete warning survivable".split(" "));
const search = document.getElementById("search");
const items = [...document.querySelectorAll(".item")].map((element) => {
  // An explanation names every target, so only its heading and the targets that it is on are searched.
  const parts = element.matches("details") ? [...element.children].filter((part) => !part.matches(".why")) : [element];
  const text = parts.map((part) => part.textContent).join(" ").toLowerCase();
  return { element, section: element.closest("section"), text, states: (element.dataset.states ?? "").split(" ") };
});
const links = [...document.querySelectorAll("section[id]")].map((section) => {
  const link = Object.assign(document.createElement("a"), { href: `#${section.id}`, textContent: section.id });
  return { section, link: document.querySelector("nav").appendChild(link) };
});

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const holders = new Set();
  let shown = 0;
  for (const { element, section, text, states } of items) {
    const matches = words.every((word) => (STATES.has(word) ? states : text).includes(word));
    if (element.hidden === matches) element.hidden = !matches;
    if (matches) holders.add(element.parentElement).add(section);
    shown += matches;
  }
  for (const holder of document.querySelectorAll("section, .batch")) holder.hidden = !holders.has(holder);
  for (const whole of document.querySelectorAll(".unfiltered")) whole.hidden = words.length > 0;
  for (const { section, link } of links) link.hidden = section.hidden;
  for (const chip of document.querySelectorAll(".chips a")) {
    chip.ariaCurrent = chip.hash === (words.length ? `#is-${words.join(" ")}` : "#all") ? "true" : null;
  }
  document.getElementById("found").value = words.length ? `${shown} of ${items.length}` : "";
}

function follow(hash) {
  if (hash === "#all" || hash.startsWith("#is-")) search.value = hash.slice(4);
  filter();
}

search.addEventListener("input", () => {
  filter();
  scrollTo(0, 0);
});
// A link that is already in the address changes no hash.
document.querySelector(".chips").addEventListener("click", (event) => event.target.hash && follow(event.target.hash));
addEventListener("hashchange", () => follow(location.hash));
// A browser may put the last search back after a reload.
addEventListener("pageshow", () => follow(location.hash));

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});
