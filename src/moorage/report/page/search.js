const search = document.getElementById("search");
const items = [...document.querySelectorAll(".item")].map((element) => {
  // An explanation names every target, so only its heading is searched.
  const text = (element.querySelector("summary") ?? element).textContent.toLowerCase();
  return { element, text };
});

search.addEventListener("input", () => {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const holders = new Set();
  let shown = 0;
  for (const { element, text } of items) {
    const matches = words.every((word) => text.includes(word));
    if (element.hidden === matches) element.hidden = !matches;
    if (matches) holders.add(element.parentElement).add(element.closest("section"));
    shown += matches;
  }
  for (const holder of document.querySelectorAll("section, .batch")) holder.hidden = !holders.has(holder);
  document.getElementById("found").value = words.length ? `${shown} of ${items.length}` : "";
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
