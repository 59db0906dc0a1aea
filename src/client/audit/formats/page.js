"use strict";
// A browser parses ten thousand rows quickly but lays them out slowly, so only one page of them is ever shown.
const PAGE_SIZE = 100;
const form = document.getElementById("filters");
const matrix = document.getElementById("matrix");
const totals = [...document.querySelectorAll(".totals button")];
const [previous, next] = ["previous", "next"].map((id) => document.getElementById(id));
const facets = ["kind", "namespace", "owner"].filter((name) => form.elements[name]);

const rows = [...matrix.tBodies].map((element) => {
  const cells = [...element.rows[0].cells];
  const names = cells.slice(0, 1 + facets.length).map((cell) => cell.textContent);
  return {
    element,
    facets: names.slice(1),
    states: cells.slice(names.length).map((cell) => cell.className),
    text: [...names, `${names[2]}/${names[0]}`, element.rows[1]?.textContent].join(" ").toLowerCase(),
  };
});
let matching = [];
let first = 0;

function filter() {
  const { search, state, member } = Object.fromEntries(new FormData(form));
  const words = search.toLowerCase().split(/\s+/);
  const chosen = facets.map((name) => form.elements[name].value);
  const hasState = (row) => {
    const states = member ? [row.states[member]] : row.states;
    if (state === "attention") {
      return member ? !["inSync", "kept", "none"].includes(states[0]) : row.element.classList.contains("attention");
    }
    return state ? states.includes(state) : !member || states[0] !== "none";
  };
  const matches = (row) =>
    hasState(row) &&
    chosen.every((value, index) => !value || row.facets[index] === value) &&
    words.every((word) => row.text.includes(word));
  matching = rows.filter((row) => row.element.classList.toggle("matches", matches(row)));
  totals.forEach((total) => total.setAttribute("aria-pressed", total.value === state));
  show(0);
}

function show(start) {
  first = start;
  const page = matching.slice(first, first + PAGE_SIZE);
  matrix.querySelectorAll(":scope > .shown").forEach((element) => element.classList.remove("shown"));
  page.forEach((row) => row.element.classList.add("shown"));
  matrix.parentElement.scrollTop = 0;
  previous.disabled = first === 0;
  next.disabled = first + PAGE_SIZE >= matching.length;
  previous.hidden = next.hidden = matching.length <= PAGE_SIZE;
  const [from, to, all] = [first + 1, first + page.length, matching.length].map((count) => count.toLocaleString("en"));
  document.querySelector("#pages output").value = page.length ? `${from} to ${to} of ${all}` : "No object matches";
}

facets.forEach((name, index) => {
  const values = [...new Set(rows.map((row) => row.facets[index]))].sort();
  values.forEach((value) => form.elements[name].add(new Option(value, value)));
});
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
// The event comes before the fields are cleared.
form.addEventListener("reset", () => setTimeout(filter));
previous.addEventListener("click", () => show(first - PAGE_SIZE));
next.addEventListener("click", () => show(first + PAGE_SIZE));
for (const total of totals) {
  total.addEventListener("click", () => {
    form.elements.state.value = form.elements.state.value === total.value ? "" : total.value;
    filter();
    document.getElementById("objects").scrollIntoView({ block: "nearest" });
  });
}
matrix.addEventListener("click", (event) => {
  const body = event.target.closest("#matrix > tbody > tr:first-child")?.parentElement;
  body?.querySelector("button")?.setAttribute("aria-expanded", body.classList.toggle("open"));
});
for (const more of document.querySelectorAll(".more")) {
  more.addEventListener("click", () => {
    more.parentElement.nextElementSibling.classList.remove("rest");
    more.remove();
  });
}
filter();
