"use strict";
// The page is whole without this. It adds zooming, choosing, searching and sorting, and never parses a name as HTML.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const details = document.getElementById("details");
const table = document.getElementById("calls");
const rows = all("tbody tr", table);

// Scrolls only `box`, so that the page itself stays where it is.
function centre(box, element, vertically = true) {
  const outer = box.getBoundingClientRect(), inner = element.getBoundingClientRect();
  if (element instanceof SVGElement) box.scrollLeft += inner.left + inner.width / 2 - outer.left - box.clientWidth / 2;
  if (vertically) box.scrollTop += inner.top + inner.height / 2 - outer.top - box.clientHeight / 2;
}

function setUpPane(pane) {
  const view = pane.querySelector(".view"), drawings = all(".drawing > svg", view);
  let scale = 1;
  function zoom(factor) {
    const x = (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth;
    const y = view.scrollTop && (view.scrollTop + view.clientHeight / 2) / view.scrollHeight;
    scale = Math.min(Math.max(scale * factor, 0.04), 2);
    for (const svg of drawings) {
      svg.parentElement.style.width = `${svg.viewBox.baseVal.width * scale}px`;
      svg.parentElement.style.height = `${svg.viewBox.baseVal.height * scale}px`;
    }
    view.scrollTo(x * view.scrollWidth - view.clientWidth / 2, y * view.scrollHeight - view.clientHeight / 2);
  }
  const fit = Math.max(view.clientWidth / drawings[0].viewBox.baseVal.width, 0.8);
  if (fit < 1) zoom(fit);
  centre(view, view.querySelector(".card"), false);

  for (const button of all("[data-zoom]", pane)) button.onclick = () => zoom(Number(button.dataset.zoom));
  view.addEventListener("wheel", event => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.1 : 1 / 1.1);
  }, {passive: false});

  let dragged = 0;
  view.onpointerdown = () => (dragged = 0);
  view.onpointermove = event => {
    if (event.pointerType !== "mouse" || event.buttons !== 1) return;
    dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    view.scrollBy(-event.movementX, -event.movementY);
  };
  view.onclick = event => dragged > 4 && event.stopPropagation();
}

// Marks all that stands for the same layers as `element`, and shows its details. Null clears the choice.
function choose(element, reveal = false) {
  for (const old of all(".chosen")) old.classList.remove("chosen");
  details.hidden = !element;
  if (!element) return;
  const keys = element.dataset.layer.split(" ").filter(Boolean);
  const related = [element, ...keys.flatMap(key => all(`[data-layer~="${key}"]`))];
  for (const each of related) each.classList.add("chosen");
  for (const box of [...all(".view"), table.parentElement]) {
    const inside = related.find(each => box.contains(each));
    if (inside && (reveal || inside !== element)) centre(box, inside);
  }
  const described = element.querySelector("title") ? element : related.findLast(each => each.matches(".card"));
  details.hidden = !described;
  if (!described) return;
  const [name, ...lines] = described.querySelector("title").textContent.trim().split("\n");
  details.querySelector("strong").textContent = name;
  details.querySelector("pre").textContent = lines.join("\n");
}

function setUpChoosing() {
  document.addEventListener("click", ({target}) => {
    const tag = target.closest(".tag"), element = target.closest("[data-layer]");
    if (tag) choose(tag.closest(".drawing").querySelector(`[data-number="${tag.dataset.card}"]`), true);
    else if (element) choose(element);
    else if (target.closest("#details button")) choose(null);
  });
  document.addEventListener("keydown", ({key, target}) => {
    if (key === "Escape") choose(null);
    if (key === "Enter" && target.matches("tr")) choose(target);
  });
}

// Typing filters the table and goes to the first match; Enter goes to the next.
function setUpSearch() {
  const input = document.getElementById("search"), output = document.getElementById("matches");
  let found = [], index = 0;
  function show() {
    output.value = !input.value ? "" : found.length ? `${index + 1} of ${found.length}` : "No match";
    choose(found[index], true);
  }
  input.oninput = () => {
    const text = input.value.trim().toLowerCase();
    const matches = each => [...each.children].some(part => part.textContent.toLowerCase().includes(text));
    for (const row of rows) row.hidden = !matches(row);
    found = text ? rows.filter(row => !row.hidden) : [];
    if (text && !found.length) found = all(".card").filter(matches);
    index = 0;
    show();
  };
  input.onkeydown = ({key, shiftKey}) => {
    if (key !== "Enter" || !found.length) return;
    index = (index + (shiftKey ? found.length - 1 : 1)) % found.length;
    show();
  };
}

function setUpSorting() {
  const headings = all("thead th", table);
  headings.forEach((heading, column) => heading.onclick = () => {
    const numeric = heading.matches(".number");
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric && column > 0;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    const collator = new Intl.Collator("en", {numeric: true});
    const compare = (a, b) => (numeric ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent));
    rows.sort((a, b) => compare(a.cells[column], b.cells[column]) * (descending ? -1 : 1));
    table.tBodies[0].replaceChildren(...rows);
    table.parentElement.scrollTop = 0;
  });
}

all(".pane").forEach(setUpPane);
setUpChoosing();
setUpSearch();
setUpSorting();
document.documentElement.classList.add("scripted");
