"use strict";

// In a notebook's frame, a link to "#checks" would lead to the notebook's own address.
for (const link of document.querySelectorAll("nav a")) link.href = location.href.split("#")[0] + link.getAttribute("href");

// Tables.

function fit() {
  const tables = [...document.querySelectorAll(".table")];
  for (const each of tables) each.classList.remove("stacked");
  const cut = tables.filter((each) => each.scrollWidth > each.clientWidth);
  for (const each of cut) each.classList.add("stacked");
}
let fitted;
new ResizeObserver(() => {
  // A phone's height changes as it scrolls, and fitting again would lose the reader's place.
  if (fitted !== (fitted = document.body.clientWidth)) requestAnimationFrame(fit);
}).observe(document.body);
fit();

// Colours. Plotly takes no variables of CSS, so it gets their values, and a rule turns each value that it writes
// back into its variable. Charts then follow the theme, on paper too, with no need to draw them again.

const rules = document.head.appendChild(document.createElement("style")).sheet;
const channels = new Map();

function colour(spelt) {
  const [name, opacity = 1] = spelt.split(" ");
  if (!channels.has(name)) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(${name})`;
    const value = getComputedStyle(probe).color;
    probe.remove();
    channels.set(name, value.slice("rgb(".length, -1));
    for (const part of ["fill", "stroke"]) {
      rules.insertRule(`.chart [style*="${part}: ${value}"] { ${part}: var(${name}) !important; }`);
    }
  }
  return `rgba(${channels.get(name)}, ${opacity})`;
}

// Only under a key for colours: a class may be called "--ink".
function painted(value, isColour = false) {
  if (typeof value === "string") return isColour ? colour(value) : value;
  if (Array.isArray(value)) return value.map((each) => painted(each, isColour));
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, painted(each, key.includes("color"))]));
}

// Charts.

const hasMouse = matchMedia("(any-hover: hover)").matches;
const style = JSON.parse(document.getElementById("style").textContent);
const template = {
  layout: {
    ...style,
    paper_bgcolor: "--card 0",
    margin: { l: 8, r: hasMouse ? 32 : 12, t: 8, b: 8 }, // the icons stand in the right one
    legend: { ...style.legend, orientation: "h", x: 0, y: 1.02, yanchor: "bottom", maxheight: 10000 },
    modebar: { ...style.modebar, orientation: "v" },
  },
};
const config = {
  responsive: true,
  showTips: false,
  displaylogo: false,
  displayModeBar: hasMouse && "hover",
  modeBarButtons: [["toImage", "resetScale2d"]],
};

// One chart at a time, so that the findings can be read while the rest is drawn.
(async () => {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    if (layout.height) chart.style.height = `${layout.height}px`;
    // Plotly would take a swipe for a zoom. A tap still reaches it, as a click.
    chart.addEventListener("touchstart", (touch) => touch.stopPropagation(), { capture: true, passive: true });
    await new Promise((resume) => setTimeout(resume));
    await Plotly.newPlot(chart, painted(data), painted({ ...layout, template }), config);
  }
  document.body.dataset.drawn = "";
})();
