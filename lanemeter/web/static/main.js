import { spendOverTime } from "./chart.js";
import { calls, explanation } from "./detail.js";
import { el, empty, named, options, present } from "./dom.js";
import { breakdown, budgets, gaps, headline, replays } from "./panels.js";
import { FILTERS, NO_DETAIL, addDays, current, go, href, since, today, zone } from "./state.js";

const form = document.getElementById("period");
const dialog = document.querySelector("dialog");
const latest = new Map();
let shown;

function presets() {
  const month = `${today().slice(0, 7)}-01`;
  return {
    Today: { since: today(), until: null },
    "Last 7 days": { since: addDays(today(), -6), until: null },
    "Last 30 days": { since: addDays(today(), -29), until: null },
    "This month": { since: month, until: null },
    "Last month": { since: `${addDays(month, -1).slice(0, 7)}-01`, until: month },
    "This year": { since: `${today().slice(0, 4)}-01-01`, until: null },
  };
}

function controls() {
  const until = current().get("until");
  const choices = Object.entries(presets());
  const chosen = choices.find(([, period]) => period.since === since() && period.until === until)?.[0];
  options(form.preset, [...choices.map(([name]) => [name, name]), ["", "Custom"]], chosen ?? "");
  const zones = new Set(["UTC", zone(), ...Intl.supportedValuesOf("timeZone")]);
  options(form.tz, [...zones].map((name) => [name, name]), zone());
  form.from.value = `${since()}-01`.slice(0, 10);
  form.to.value = !until ? today() : until.includes("T") ? until.slice(0, 10) : addDays(until, -1);
  const chips = [...current()].filter(([name]) => FILTERS.includes(name)).map(([name, value]) => {
    const without = current();
    without.delete(name, value);
    return el("a", { href: `?${without}`, title: "Remove this filter" }, `${name}: ${named(value)} ✕`);
  });
  return { filters: chips };
}

// An answer that a later question has overtaken is dropped.
async function fill(id, panel) {
  const turn = Symbol();
  latest.set(id, turn);
  const failure = (error) => ({ [id]: el("p.error", { role: "alert" }, error.message) });
  const { afterwards, ...places } = await Promise.resolve().then(panel).catch(failure);
  if (latest.get(id) !== turn) return;
  for (const [place, content] of Object.entries(places)) document.getElementById(place).replaceChildren(...present(content));
  afterwards?.();
}

function showDetail() {
  const state = current();
  if (!state.has("call") && !state.has("calls")) return dialog.close();
  document.getElementById("detail").replaceChildren(empty("Loading…"));
  if (!dialog.open) dialog.showModal();
  return fill("detail", () => (state.has("call") ? explanation(state.get("call")) : calls(state.get("calls"), state.get("lane"))));
}

async function render() {
  showDetail();
  const view = href(NO_DETAIL);
  if (view === shown) return;
  shown = view;
  document.querySelector("main").ariaBusy = true;
  await Promise.all([
    ...Object.entries({ filters: controls, headline, chart: spendOverTime, budgets, gaps, replays }).map(([id, panel]) => fill(id, panel)),
    ...["tenant", "model", "lane"].map((by) => fill(by, () => breakdown(by))),
  ]);
  if (view === shown) document.querySelector("main").ariaBusy = false;
}

form.addEventListener("change", ({ target: { name, value } }) => {
  if (!value || (name !== "tz" && name !== "preset" && value < "2000")) return; // a year that is half typed
  const changes = { preset: () => presets()[value], tz: () => ({ tz: value }), from: () => ({ since: value }), to: () => ({ until: addDays(value, 1) }) };
  go(href(changes[name]()));
});
document.addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(address);
});
dialog.addEventListener("close", () => (current().has("call") || current().has("calls")) && !dialog.open && go(href(NO_DETAIL)));
addEventListener("popstate", render);
render();
