"use strict";

const byText = new Intl.Collator("en", { numeric: true }).compare;
const asNumber = (text) => Number(text.replaceAll(",", ""));
const FILTER_FROM_ROWS = 13;

// Strings become text nodes, so data is never read as HTML.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Tables: sorting and filtering

function enliven(holder) {
  const body = holder.querySelector("tbody");
  const rows = [...body.rows];
  const headers = [...holder.querySelectorAll("th")];
  headers.forEach((header, column) => {
    const sort = () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const compare = header.classList.contains("number") ? (a, b) => asNumber(a) - asNumber(b) : byText;
      const cells = rows.map((row) => [row.cells[column].textContent, row]);
      // Empty cells go last, whichever the direction.
      cells.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b));
      body.replaceChildren(...cells.map(([, row]) => row));
    };
    header.replaceChildren(make("button", { type: "button", onclick: sort }, header.textContent));
  });
  if (rows.length < FILTER_FROM_ROWS) return holder;

  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join("\t").toLowerCase());
  const input = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the table" });
  const output = make("output", { value: `${rows.length} rows` });
  input.oninput = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, i) => (row.hidden = !words.every((word) => texts[i].includes(word))));
    output.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  };
  holder.querySelector(".scroll").before(input, output);
  return holder;
}

document.querySelectorAll(".table").forEach(enliven);

// The look-up. A listing's column has its distinct `values`, and each row's `codes` among them.

const MOST_ROWS = 1000;
const dialog = document.querySelector("dialog");
const [title, back, found] = ["found", "back", "rows"].map((id) => document.getElementById(id));
const link = (name) => make("a", { href: "#find" }, name);
let unpacked;
let trail = [];

async function unpack(script) {
  const text = atob(script.textContent);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const listings = () => (unpacked ??= Promise.all([...document.querySelectorAll("script[type]")].map(unpack)));

async function namesLike(text) {
  const columns = (await listings()).flatMap((listing) => listing.columns.filter((column) => column.heading));
  const part = text.toLowerCase();
  const names = new Set(columns.flatMap((column) => column.values.filter((name) => name.toLowerCase().includes(part))));
  return [...names].sort((a, b) => a.length - b.length || byText(a, b)).slice(0, 20);
}

function overlap(...elements) {
  const [a, b] = elements.map((element) => element.match(/(.*):(\d+)-(\d+)$/));
  return a && b && a[1] === b[1] && +a[2] < +b[3] && +b[2] < +a[3];
}

// A pooled listing has the best first, and rows that differ only in group and numbers are one.
// Bulk samples each have their own peaks, so elements are the same if they overlap.
function rowsOf(listing, key, code) {
  const merit = listing.columns.find((column) => column.key === listing.merit);
  const value = (column, row) => column.values[column.codes[row]];
  const own = [];
  key.codes.forEach((each, row) => each === code && own.push(row));
  if (merit && listing.pooled) own.sort((a, b) => asNumber(value(merit, b)) - asNumber(value(merit, a)));
  const columns = listing.columns.filter((column) => column !== key && own.some((row) => value(column, row)));
  const group = columns.findIndex((column) => column.key === "group");
  const element = columns.findIndex((column) => column.key === "element");
  const [rows, places] = [new Map(), []];
  for (const row of own) {
    const cells = columns.map((column) => value(column, row));
    const texts = cells.filter((_, i) => i !== group && i !== element && columns[i].kind !== "number");
    const place = element < 0 ? "" : (places.find((each) => overlap(each, cells[element])) ?? cells[element]);
    if (place && !places.includes(place)) places.push(place);
    const same = listing.pooled ? JSON.stringify([place, texts]) : row;
    if (!rows.has(same)) rows.set(same, [cells, new Set()]);
    rows.get(same)[1].add(cells[group]);
  }
  const pooled = [...rows.values()].map(([cells, groups]) => cells.map((text, i) => (i === group ? [...groups].join(", ") : text)));
  return [columns, pooled, rows.size < own.length];
}

function tableOf(listing, key, code) {
  const [columns, rows, isPooled] = rowsOf(listing, key, code);
  const cell = (tag, column, content) => make(tag, { className: column.kind === "number" ? "number" : "" }, content);
  const line = (cells) =>
    make("tr", {}, ...cells.map((text, i) => cell("td", columns[i], columns[i].kind === "name" && text ? link(text) : text)));
  const head = make("thead", {}, make("tr", {}, ...columns.map((column) => cell("th", column, column.label))));
  const table = make("table", {}, head, make("tbody", {}, ...rows.slice(0, MOST_ROWS).map(line)));
  const notes = columns.filter((column) => column.meaning).flatMap((c) => [make("b", {}, c.label), `: ${c.meaning}. `]);
  if (isPooled) notes.push("The numbers are those of the first group named. ");
  const cut = key.cut[code] + Math.max(rows.length - MOST_ROWS, 0);
  if (cut) notes.push(`${cut.toLocaleString("en")} weaker rows are only in the stored results.`);
  const scroll = make("div", { className: "scroll", tabIndex: 0 }, table);
  return enliven(make("div", { className: "table" }, scroll, make("p", { className: "note" }, ...notes)));
}

async function lookUp(asked) {
  const alike = await namesLike(asked);
  const name = alike.includes(asked) ? asked : alike.find((each) => each.toLowerCase() === asked.toLowerCase());
  const parts = [];
  for (const listing of await listings()) {
    for (const key of listing.columns.filter((column) => column.heading)) {
      const code = key.values.indexOf(name);
      if (code >= 0) parts.push(make("h3", {}, key.heading), tableOf(listing, key, code));
    }
  }
  if (!parts.length) {
    parts.push(make("p", {}, "The page holds no element, regulator or target for this name."));
    if (alike.length) parts.push(make("p", {}, "Names like it: ", ...alike.flatMap((each) => [link(each), " "])));
  }
  trail = [...(dialog.open ? trail : []), asked];
  back.hidden = trail.length < 2;
  title.textContent = name ?? asked;
  found.replaceChildren(...parts);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  title.focus();
}

back.onclick = () => lookUp(trail.splice(-2)[0]);
document.addEventListener("click", (event) => {
  if (!event.target.matches('a[href="#find"]')) return;
  event.preventDefault();
  lookUp(event.target.textContent);
});

const form = document.querySelector("[role=search]");
if (form) {
  const input = form.querySelector("input");
  input.oninput = async () => {
    const names = input.value.trim() ? await namesLike(input.value.trim()) : [];
    input.list.replaceChildren(...names.map((value) => make("option", { value })));
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) lookUp(input.value.trim());
  };
}
