"use strict";
// Draws the charts that a page carries, follows the theme, and moves between the views of a standalone report.

const root = document.documentElement;
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const airflow = window.frameElement?.ownerDocument.documentElement;

function ink() {
  return getComputedStyle(root).getPropertyValue("--chart-ink");
}

function followTheme() {
  const dark = airflow ? airflow.classList.contains("dark") : systemDark.matches;
  root.classList.toggle("dark", dark);
  for (const chart of document.querySelectorAll(".chart.drawn")) Plotly.relayout(chart, { "font.color": ink() });
}

function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = binary.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

function go(address, chunk) {
  if (address == null) return;
  if (document.getElementById(address)) return document.getElementById(address).scrollIntoView({ behavior: "smooth" });
  const url = new URL(address, location.href);
  if (chunk != null && !address.startsWith("#")) url.searchParams.set("chunk", chunk);
  location.assign(url);
}

async function draw(chart) {
  const { figure, rows, picks } = await unpack(chart.dataset.chart).json();
  if (!chart.isConnected) return;
  figure.layout.font.color = ink();
  figure.layout.modebar = { bgcolor: "rgba(0,0,0,0)", color: "#868e9b", activecolor: "#3584e4" };
  const config = { responsive: true, displaylogo: false, showTips: false, modeBarButtons: [["resetScale2d", "toImage"]] };
  await Plotly.newPlot(chart, figure.data, figure.layout, config);
  chart.on("plotly_click", ({ points: [point] }) => {
    if (rows) go(rows[point.pointNumber[0]], point.customdata);
    else if (point.customdata != null) go(picks, point.customdata);
  });
  if (rows) {
    chart.addEventListener("click", ({ target }) => {
      const label = target.closest(".ytick");
      if (label) go(rows[Math.round(label.__data__.x)]);
    });
  }
  chart.classList.toggle("clickable", Boolean(rows || picks));
  chart.classList.toggle("rows", Boolean(rows));
  chart.classList.add("drawn");
}

// One at a time from the top, so that the page answers while the lower ones are still to come.
async function drawAll() {
  for (const chart of document.querySelectorAll(".chart:not(.drawn)")) await draw(chart);
}

function show() {
  const main = document.querySelector("main");
  const wanted = location.hash.slice(1);
  const view = [...document.querySelectorAll("template")].find((template) => template.dataset.view === wanted);
  if (view && main.dataset.view !== wanted) {
    for (const chart of main.querySelectorAll(".chart.drawn")) Plotly.purge(chart);
    main.replaceChildren(view.content.cloneNode(true));
    main.dataset.view = wanted;
    scrollTo(0, 0);
  }
  drawAll();
}

async function save(name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await unpack(document.querySelector("footer").dataset.csv).blob());
  link.download = name;
  link.click();
}

followTheme();
systemDark.addEventListener("change", followTheme);
if (airflow) new MutationObserver(followTheme).observe(airflow, { attributeFilter: ["class"] });
addEventListener("DOMContentLoaded", show);
addEventListener("hashchange", show);
addEventListener("change", ({ target }) => "go" in target.dataset && go(target.value));
addEventListener("click", ({ target }) => target.closest("[data-save]") && save(target.closest("button").dataset.save));
