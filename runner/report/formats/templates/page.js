"use strict";
// Text from the report only ever becomes text nodes: nothing here parses HTML.

const data = JSON.parse(document.getElementById("data").textContent);
const { axes, cells, marks } = data;
const MIXED = { text: "mixed", tone: "mixed" };
const LISTED_CELLS = 500;
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const varied = axes.filter((axis) => axis.values.length > 1);
const state = {
  rows: axes[data.shown[0]],
  columns: axes[data.shown[1]],
  filters: new Map(), // axis → the index of the one value to show
  selected: data.selected ?? 0,
  pinned: data.pinned,
};

const find = (selector) => document.querySelector(selector);
const sum = (ids, key) => ids.reduce((total, id) => total + cells[id][key], 0);
const tally = (failures, runs) => (failures % runs ? `${failures} of ${runs} failed` : `${runs} runs`);
const axisName = (axis) => axis.label + (axis.tracked ? " ←" : "");
const valueOf = (axis, id) => axis.values[axis.ofCell[id]];
const cellName = (id) =>
  (varied.length ? varied : axes).map((axis) => `${axis.label} ${valueOf(axis, id)}`).join(", ");

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (name === "rate") node.style.setProperty("--rate", `${100 * value}%`);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const markOf = ({ text, tone }) => element("span", { class: `mark ${tone ?? ""}` }, text);

function choice(label, id, options, current, choose) {
  const items = options.map((text) => element("option", {}, text));
  const select = element("select", { id, onchange: () => choose(select.selectedIndex) }, items);
  select.selectedIndex = current;
  return element("span", {}, element("label", { for: id }, label), select);
}

// Redrawing replaces the control that has the focus, so the focus moves to its successor.
function update(change) {
  const focused = document.activeElement?.id;
  Object.assign(state, change);
  drawControls();
  drawGrid();
  drawSelection();
  if (focused) document.getElementById(focused)?.focus();
}

function drawControls() {
  const { rows, columns, filters } = state;
  const names = varied.map(axisName);
  const show = (change) => {
    filters.delete(change.rows);
    filters.delete(change.columns);
    update(change);
  };
  const chooseRows = (index) =>
    show({ rows: varied[index], columns: varied[index] === columns ? rows : columns });
  const chooseColumns = (index) => {
    const axis = varied[index];
    show({ columns: axis, rows: axis === rows ? (columns ?? varied.find((other) => other !== axis)) : rows });
  };
  const filter = (axis) =>
    choice(
      axis.label,
      `filter-${axes.indexOf(axis)}`,
      ["all", ...axis.values],
      (filters.get(axis) ?? -1) + 1,
      (index) => {
        if (index) filters.set(axis, index - 1);
        else filters.delete(axis);
        update({});
      },
    );
  if (varied.length < 2) return;
  find("#controls").replaceChildren(
    choice("Rows", "rows", names, varied.indexOf(rows), chooseRows),
    choice(
      "Columns",
      "columns",
      [...names, "none"],
      columns ? varied.indexOf(columns) : varied.length,
      chooseColumns,
    ),
    ...varied.filter((axis) => axis !== rows && axis !== columns).map(filter),
  );
}

// The ids of the cells that pass the filters, by row and column.
function places() {
  const { rows, columns } = state;
  const filters = [...state.filters];
  const found = rows.values.map(() => (columns?.values ?? [""]).map(() => []));
  cells.forEach((_, id) => {
    if (filters.every(([axis, index]) => axis.ofCell[id] === index)) {
      found[rows.ofCell[id]][columns?.ofCell[id] ?? 0].push(id);
    }
  });
  return found;
}

function drawGrid() {
  const { rows, columns } = state;
  const title = (axis, attributes) =>
    element(
      "th",
      { ...attributes, class: `axis ${attributes.class ?? ""} ${axis.tracked ? "tracked" : ""}` },
      axisName(axis),
    );
  const headings = (columns?.values ?? ["result"]).map((value) => element("th", { scope: "col" }, value));
  const head = element(
    "thead",
    {},
    columns &&
      element("tr", {}, element("td", {}), title(columns, { scope: "colgroup", colspan: headings.length })),
    element("tr", {}, title(rows, { scope: "col", class: "corner" }), headings),
  );
  const body = places().map((row, index) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, rows.values[index]),
      row.map((ids) => element("td", {}, ids.length ? heatButton(ids) : data.vacancy)),
    ),
  );
  const map = element("table", { class: "map", onkeydown: moveFocus }, head, element("tbody", {}, body));
  const hint = "← marks what matters. Arrow keys move, Enter opens.";
  find("#grid").replaceChildren(
    element("div", { class: "scroll" }, map),
    element("p", { class: "hint" }, hint),
  );
}

function heatButton(ids) {
  const [runs, failures] = [sum(ids, "runs"), sum(ids, "failures")];
  const tested = ids.filter((id) => cells[id].runs);
  const outcomes = new Set((runs ? tested : ids).map((id) => cells[id].outcome));
  const mark = runs && outcomes.size > 1 ? MIXED : marks[[...outcomes][0]];
  const counts = new Map();
  for (const id of ids) {
    const { runs: counted, outcome } = cells[id];
    if (!counted && (runs || outcomes.size > 1)) counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  }
  const details = [
    ...new Set(ids.map((id) => cells[id].result)),
    runs > 1 && tally(failures, runs),
    ids.length === 1 && cells[ids[0]].metric,
    ...[...counts].map(([outcome, count]) => `${count} ${marks[outcome].text}`),
  ];
  const button = element(
    "button",
    { type: "button", class: `heat ${mark.tone ?? ""}`, rate: runs && failures / runs },
    markOf(mark),
    element("small", {}, details.filter(Boolean).join(" · ")),
  );
  button.ids = ids;
  button.onclick = () => {
    state.selected = ids.find((id) => cells[id].failures) ?? ids.find((id) => cells[id].runs) ?? ids[0];
    drawSelection();
  };
  return button;
}

function moveFocus(event) {
  const step = STEPS[event.key];
  const start = event.target.closest("td");
  if (!step || !start) return;
  event.preventDefault();
  const rows = start.closest("tbody").rows;
  let [row, column] = [start.parentElement.sectionRowIndex, start.cellIndex];
  for (let place = start; place; place = rows[row]?.cells[column]) {
    const button = place !== start && place.querySelector("button");
    if (button) return button.focus();
    [row, column] = [row + step[0], column + step[1]];
  }
}

function drawSelection() {
  const buttons = [...document.querySelectorAll(".heat")];
  const current = buttons.find((button) => button.ids.includes(state.selected));
  for (const button of buttons) {
    button.setAttribute("aria-pressed", button === current);
    button.tabIndex = button === (current ?? buttons[0]) ? 0 : -1; // the whole map is one stop for Tab
  }
  drawCell(state.selected, current?.ids ?? []);
  drawComparison();
}

function factRows(facts) {
  const row = ([name, value]) =>
    element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, value));
  return facts.filter(([, value]) => value).map(row);
}

const factTable = (facts) => element("table", { class: "facts" }, element("tbody", {}, factRows(facts)));
const environmentOf = (id) => data.environments[cells[id].environment] ?? {};
const valuesOf = (id) => axes.map((axis) => [axis.label, valueOf(axis, id)]);

function resultOf(id) {
  const { outcome, runs, failures } = cells[id];
  return element("span", {}, markOf(marks[outcome]), runs > 1 && ` (${tally(failures, runs)})`);
}

function drawCell(id, neighbours) {
  const cell = cells[id];
  const listed =
    neighbours.length <= LISTED_CELLS ? neighbours : [...new Set([id, ...neighbours.slice(0, LISTED_CELLS)])];
  const names = listed.map((other) => `${marks[cells[other].outcome].text}: ${cellName(other)}`);
  const said = ["signature", "reason", "metric", "result", "host", "note"].map((key) => [
    key === "signature" ? "error" : key,
    cell[key],
  ]);
  const options = axes.flatMap((axis) => [" ", element("span", {}, axis.options[axis.ofCell[id]])]);
  const isPinned = state.pinned === id;
  const pin = {
    type: "button",
    id: "pin",
    "aria-pressed": isPinned,
    onclick: () => update({ pinned: isPinned ? null : id }),
  };
  const parts = [
    listed.length > 1 &&
      choice(
        `${neighbours.length} combinations share this place`,
        "neighbours",
        names,
        listed.indexOf(id),
        (index) => update({ selected: listed[index] }),
      ),
    factTable([["outcome", resultOf(id)], ...valuesOf(id), ...said]),
    element("p", {}, element("button", pin, "Pin for comparison"), isPinned && " Now choose another cell."),
    cell.logs.flatMap(([outcome, log]) => [
      element(
        "h3",
        {},
        cell.logs.length > 1 ? `Log of a run with the outcome ${marks[outcome].text}` : "Log",
      ),
      element("pre", { class: "log", tabindex: 0 }, data.logs[log]),
    ]),
    data.command && [
      element("h3", {}, "Run it again"),
      element("pre", { class: "sh" }, data.command, options),
    ],
    Object.entries(environmentOf(id))
      .filter(([, facts]) => facts.length)
      .map(([title, facts]) => {
        const folding = title === "Packages" && facts.length <= 16 ? { open: "" } : {};
        return element(
          "details",
          folding,
          element("summary", {}, `${title} (${facts.length})`),
          factTable(facts),
        );
      }),
  ];
  find("#cell > div").replaceChildren(element("div", {}, ...parts));
  find("#cell").hidden = false;
  for (const log of document.querySelectorAll("#cell .log")) log.scrollTop = log.scrollHeight;
}

function comparedRows(title, left, right) {
  const sides = [new Map(left), new Map(right)];
  const onlyDifferences = find("#comparison input").checked;
  const rows = [...new Set(sides.flatMap((side) => [...side.keys()]))].flatMap((name) => {
    const values = sides.map((side) => side.get(name) ?? (side.size ? "absent" : "unknown"));
    const differs = values[0] !== values[1];
    if (onlyDifferences && !differs) return [];
    const entries = values.map((value) => element("td", {}, value));
    return element("tr", { class: differs ? "differs" : "" }, element("th", { scope: "row" }, name), entries);
  });
  const heading = element("tr", {}, element("th", { scope: "rowgroup", colspan: 3 }, title));
  return rows.length > 0 && element("tbody", {}, heading, rows);
}

function drawComparison() {
  const pair = [state.pinned, state.selected];
  find("#comparison").hidden = pair[0] === null || pair[0] === pair[1];
  if (find("#comparison").hidden) return;
  const [left, right] = pair.map((id) => ({ Axes: valuesOf(id), ...environmentOf(id) }));
  const headings = pair.map((id, side) =>
    element("th", { scope: "col" }, side ? "Selected: " : "Pinned: ", resultOf(id)),
  );
  const groups = Object.keys({ ...left, ...right }).map((title) =>
    comparedRows(title, left[title], right[title]),
  );
  const head = element("thead", {}, element("tr", {}, element("td", {}), headings));
  find("#comparison > div").replaceChildren(element("table", { class: "facts" }, head, groups));
}

function rateTable(axis) {
  const groups = axis.values.map(() => []);
  cells.forEach((_, id) => groups[axis.ofCell[id]].push(id));
  const rows = groups.map((ids, index) => {
    const [runs, failures] = [sum(ids, "runs"), sum(ids, "failures")];
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, axis.values[index]),
      element("td", {}, runs > 0 && element("div", { class: "bar", rate: failures / runs })),
      element(
        "td",
        {},
        runs ? `${Math.round((100 * failures) / runs)}% of ${runs} run${runs > 1 ? "s" : ""}` : "not tested",
      ),
    );
  });
  const caption = element("caption", { class: axis.tracked ? "tracked" : "" }, axisName(axis));
  return element("div", { class: "scroll" }, element("table", {}, caption, element("tbody", {}, rows)));
}

function setUpTheme() {
  const button = find("#theme");
  const chosen = document.documentElement.dataset;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (chosen.theme ? chosen.theme === "dark" : system.matches);
  const name = () => (button.textContent = isDark() ? "Light theme" : "Dark theme");
  button.onclick = () => {
    chosen.theme = isDark() ? "light" : "dark";
    name();
  };
  system.onchange = name;
  button.hidden = false;
  name();
}

setUpTheme();
find("#comparison input").onchange = drawComparison;
find("#rates > div").replaceChildren(...varied.map(rateTable));
find("#rates").hidden = !varied.length || !cells.some((cell) => cell.failures);
update({});
