"use strict";
// Draws the charts that a page carries, follows the theme, and moves between the views of a standalone report.

const root = document.documentElement;
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const phone = matchMedia("(max-width: 600px)");
const touch = matchMedia("(pointer: coarse)");
const airflow = window.frameElement?.ownerDocument;
const all = (selector, scope = document) => [...scope.querySelectorAll(selector)];

// A chart has the card's colour behind it, so that a saved picture can be read too.
function colours() {
  const style = getComputedStyle(root);
  return { ink: style.getPropertyValue("--chart-ink"), paper: style.getPropertyValue("--card") };
}

function followTheme() {
  root.classList.toggle("dark", airflow ? airflow.documentElement.classList.contains("dark") : systemDark.matches);
  const { ink, paper } = colours();
  for (const chart of all(".chart.drawn")) Plotly.relayout(chart, { "font.color": ink, paper_bgcolor: paper });
}

function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = binary.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// Going to a view, to one of its chunks, or to one of its sections

function go({ address, section }, chunk) {
  if (address?.startsWith("#")) {
    const view = address.slice(1);
    const isHere = view === document.querySelector("main").dataset.view;
    if (isHere) location.replace(chunk == null ? address : `${address}&chunk=${chunk}`);
    else return location.assign(chunk == null ? address : `${address}&chunk=${chunk}`);
  } else if (address != null) {
    const url = new URL(address, location.href);
    if (chunk != null) url.searchParams.set("chunk", chunk);
    url.hash = section ?? "";
    return location.assign(url);
  }
  document.getElementById(section)?.scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function follow(menu) {
  const { address, section } = menu.dataset;
  if (address == null) go({ address: menu.value });
  else go({ address, section }, menu.value);
}

// An arrow key changes a closed menu at once. That is browsing; Enter chooses.
let isBrowsing = false;
function onKey({ target, key }) {
  if (target.localName !== "select") return;
  if (key === "Enter" && "browsed" in target.dataset) follow(target);
  isBrowsing = true;
  setTimeout(() => (isBrowsing = false));
}

function onChange({ target }) {
  if (target.localName !== "select") return;
  if (isBrowsing) target.dataset.browsed = "";
  else follow(target);
}

// Charts

function chosenChunk() {
  return new URLSearchParams(location.hash.slice(1)).get("chunk");
}

// A report carries every chunk of a chart, as changes to the traces of one.
function choose(chart, { figure, changes, notes }, chunk) {
  const card = chart.closest(".card");
  figure.data = figure.data.map((trace, place) => {
    const differing = Object.values(changes).flatMap((change) => Object.keys(change[place]));
    const shared = Object.entries(trace).filter(([key]) => !differing.includes(key));
    return { ...Object.fromEntries(shared), ...changes[chunk][place] };
  });
  for (const menu of all("select", card)) menu.value = chunk;
  const lines = notes[chunk].map((note) => Object.assign(document.createElement("p"), { textContent: note }));
  card.querySelector(".notes").replaceChildren(...lines);
}

function fitToPhone({ data, layout }) {
  const nColumns = data[0]?.xgap ? data[0].x?.length : 0;
  if (nColumns > 16) {
    data[0].xgap = nColumns > 40 ? 0 : 1; // wider gaps would leave no cell
    for (const sign of data.slice(1)) if (sign.x[0] != null) sign.marker.size = 4;
  }
  for (const [path, value] of Object.entries(layout.meta.narrow)) {
    const [key, inner] = path.split(".");
    layout[key] = inner ? { ...layout[key], [inner]: value } : value;
  }
  layout.font.size = 11;
}

async function draw(chart) {
  const data = await unpack(chart.dataset.chart).json();
  if (!chart.isConnected) return;
  const { figure, rows, picks, changes } = data;
  if (changes) choose(chart, data, chosenChunk() in changes ? chosenChunk() : data.chunk);
  const { layout } = figure;
  if (phone.matches) fitToPhone(figure);
  if (phone.matches || touch.matches) layout.dragmode = false; // a swipe scrolls the page
  ({ ink: layout.font.color, paper: layout.paper_bgcolor } = colours());
  layout.modebar = { bgcolor: "rgba(0,0,0,0)", color: "#868e9b", activecolor: "#3584e4" };
  chart.style.height = `${layout.height}px`;
  const config = { responsive: true, displaylogo: false, showTips: false, modeBarButtons: [["resetScale2d", "toImage"]] };
  if (phone.matches) config.displayModeBar = false;
  await Plotly.newPlot(chart, figure.data, layout, config);
  chart.on("plotly_click", ({ points: [point] }) => {
    if (rows) go(rows[point.pointNumber[0]], point.customdata);
    else if (picks && point.customdata != null) go(picks, point.customdata);
  });
  chart.onclick = ({ target }) => {
    const label = rows && target.closest(".ytick");
    if (label) go(rows[Math.round(label.__data__.x)]);
  };
  chart.classList.toggle("clickable", Boolean(rows || (picks && figure.data.some((trace) => trace.customdata))));
  chart.classList.toggle("rows", Boolean(rows));
  chart.classList.toggle("by-chunk", Boolean(changes));
  chart.classList.add("drawn");
}

// A report holds Plotly compressed. Its policy admits that script by its hash.
async function loadPlotly() {
  const packed = document.querySelector("template[data-plotly]")?.dataset.plotly;
  if (packed) document.head.append(Object.assign(document.createElement("script"), { text: await unpack(packed).text() }));
}

// One at a time from the top, so that the page answers while the lower ones are still to come.
let drawing = loadPlotly();
function drawAll(again) {
  for (const chart of all(again)) chart.classList.remove("drawn");
  drawing = drawing.then(async () => {
    for (const chart of all(".chart:not(.drawn)")) await draw(chart).catch(reportError);
  });
}

function show() {
  const main = document.querySelector("main");
  const views = all("template[data-view]");
  const wanted = location.hash.slice(1).replace(/&chunk=\d+$/, "");
  const view = views.find((template) => template.dataset.view === wanted) ?? views[0];
  if (view && main.dataset.view !== view.dataset.view) {
    for (const chart of all(".chart.drawn")) Plotly.purge(chart);
    main.replaceChildren(view.content.cloneNode(true));
    main.dataset.view = view.dataset.view;
    scrollTo(0, 0);
  }
  for (const menu of all("select[data-current]")) menu.selectedIndex = Math.max(indexOf(menu.dataset.current, menu), 0);
  drawAll(".chart.by-chunk");
}

function indexOf(value, menu) {
  return [...menu.options].findIndex((option) => option.value === value);
}

// A report keeps its CSV in pieces, one for each segment and feature.
async function save({ save: name, segment, feature }) {
  const shown = all("template[data-csv]").filter(
    ({ dataset }) => dataset.segment === segment && (!feature || dataset.feature === feature),
  );
  const pieces = [document.querySelector("footer"), ...shown].map(({ dataset }) => unpack(dataset.csv).blob());
  const href = URL.createObjectURL(new Blob(await Promise.all(pieces)));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

function onClick(event) {
  const button = event.target.closest("[data-save]");
  if (button) save(button.dataset);
  // Airflow's frame may not lead its window elsewhere, but a link of the window's own may.
  const link = airflow && event.target.closest("a[data-airflow]");
  if (link) {
    event.preventDefault();
    airflow.body.appendChild(Object.assign(airflow.createElement("a"), { href: link.href })).click();
  }
}

// Airflow keeps its frame where it is when the link to that frame is clicked again.
function onAirflowClick({ target, ctrlKey, metaKey, shiftKey }) {
  const path = target.closest?.("a[href]")?.pathname;
  if (!path || ctrlKey || metaKey || shiftKey) return;
  const here = airflow.location.pathname;
  if (here.includes("/plugin/") && path.includes("/plugin/") && `${here}/`.startsWith(`${path}/`)) {
    const isTab = path.includes("/dags/");
    location.assign(isTab ? window.frameElement.src : document.querySelector("main").dataset.home);
  }
}

followTheme();
systemDark.addEventListener("change", followTheme);
phone.addEventListener("change", () => drawAll(".chart"));
addEventListener("DOMContentLoaded", show);
addEventListener("hashchange", show);
addEventListener("keydown", onKey);
addEventListener("keypress", ({ target }) => onKey({ target }));
addEventListener("change", onChange);
addEventListener("click", onClick);
if (airflow) {
  new MutationObserver(followTheme).observe(airflow.documentElement, { attributeFilter: ["class"] });
  airflow.addEventListener("click", onAirflowClick, true);
  addEventListener("pagehide", () => airflow.removeEventListener("click", onAirflowClick, true));
}
