"use strict";
const axis = {
  gridcolor: "#edf0f5",
  zeroline: false,
  automargin: true,
  title: { standoff: 8, font: { size: 12 } },
};
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#566074" },
    margin: { l: 8, r: 12, t: 8, b: 8 },
    xaxis: { ...axis, showline: true, linecolor: "#cfd6e1", ticks: "outside", tickcolor: "#cfd6e1", ticklen: 4 },
    yaxis: { ...axis, ticklabelstandoff: 6 },
    legend: { orientation: "h", traceorder: "grouped", tracegroupgap: 0, x: 0, y: 1.02, yanchor: "bottom", itemwidth: 30 },
    hovermode: "x",
    hoverlabel: { bgcolor: "white", font: { color: "#1c2433" }, namelength: -1 },
    modebar: { bgcolor: "rgba(0,0,0,0)", color: "#aab2c0", activecolor: "#566074" },
  },
};
const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };

// One chart at a time, so that the findings can be read while the rest is drawn.
(async () => {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    if (layout.height) chart.style.height = `${layout.height}px`;
    await new Promise((resume) => setTimeout(resume));
    await Plotly.newPlot(chart, data, { ...layout, template }, config);
  }
  document.body.dataset.drawn = "";
})();
