"use strict";
// Every string becomes a text node here. Nothing in the page's scripts parses markup.

const data = JSON.parse(document.getElementById("data").textContent);
const colours = new Map(data.colours);
const ROWS_PER_PAGE = 200;

function populateNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const createHtml = (tag, attributes = {}, ...children) =>
  populateNode(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes = {}, ...children) =>
  populateNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function setChildren(node, ...children) {
  node.replaceChildren();
  return populateNode(node, {}, children);
}

const zipToObject = (names, row) => Object.fromEntries(names.map((name, index) => [name, row[index]]));
const getColour = (engine) => colours.get(engine) ?? "#8c959f";
const createSwatch = (engine) => createHtml("span", { class: "swatch", style: `background: ${getColour(engine)}` });
const createLink = (text, onclick) => createHtml("button", { class: "link", onclick }, text);
const createMutedText = (...text) => createHtml("p", { class: "muted" }, text);
const formatScore = (value) => (value == null ? "–" : String(Number(value.toPrecision(6))));
const formatInteger = (value) => (value == null ? "–" : value.toLocaleString("en"));
const formatDollars = (value) =>
  (value == null ? "–" : `$${value >= 0.1 ? value.toFixed(2) : Number(value.toPrecision(2))}`);
const formatCount = (number, noun) => `${formatInteger(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Render a JSON value. Strings are displayed verbatim, including line breaks. */
function renderValue(value) {
  if (typeof value === "string") return createHtml("pre", {}, value);
  if (value === null || typeof value !== "object" || Array.isArray(value)) {
    return createHtml("pre", {}, JSON.stringify(value, null, 2));
  }
  return Object.entries(value).map(([name, part]) =>
    createHtml("div", {}, createHtml("div", { class: "label" }, name), renderValue(part)),
  );
}

/** Create a <details> element that calls `content` when it is first opened. */
function createCollapsible(summary, content, open = false) {
  const node = createHtml("details", { class: "event" }, createHtml("summary", {}, summary));
  const buildContent = () => node.children.length === 1 && node.append(createHtml("div", {}, content()));
  node.addEventListener("toggle", buildContent);
  if (open) buildContent();
  node.open = open;
  return node;
}

/** Append `items` to `container` one page at a time. Returns the button that appends the next page. */
function paginateItems(container, items, renderItem) {
  let renderedCount = 0;
  const moreButton = createLink("", () => {
    populateNode(container, {}, items.slice(renderedCount, (renderedCount += ROWS_PER_PAGE)).map(renderItem));
    moreButton.textContent = `Show more (${formatInteger(items.length - renderedCount)} left)`;
    moreButton.hidden = renderedCount >= items.length;
  });
  moreButton.click();
  return moreButton;
}

/** `columns` are [heading, function from an item to its cell, whether it is a label column]. */
function renderTable(columns, items) {
  const row = (tag, content) =>
    createHtml("tr", {}, columns.map((column) => createHtml(tag, column[2] ? { class: "name" } : {}, content(column))));
  const body = createHtml("tbody");
  const moreButton = paginateItems(body, items, (item) => row("td", (column) => column[1](item)));
  return [createHtml("table", {}, createHtml("thead", {}, row("th", (column) => column[0])), body), moreButton];
}

/** Render mutually exclusive buttons. `options` are [label, callback] pairs. */
function renderTabs(options, initialIndex = 0) {
  const selectTab = (selected) => {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === selected));
    options[selected][1]();
  };
  const buttons = options.map(([label], index) =>
    createHtml("button", { class: "choice", onclick: () => selectTab(index) }, label),
  );
  selectTab(initialIndex);
  return createHtml("div", { class: "row" }, buttons);
}
