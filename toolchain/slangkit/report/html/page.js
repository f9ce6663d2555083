const byId = (id) => document.getElementById(id);
const outcomeOf = (result) => (result.xfail ? "xfail" : result.verdict);
const countOf = (results, outcome) => results.filter((result) => outcomeOf(result) === outcome).length;
const FILTERS = {
  all: () => true,
  failed: (kernel) => kernel.failures.length > 0 || kernel.bars.some((bar) => bar.regressed),
  skipped: (kernel) => countOf(kernel.results, "skip") > 0,
  untested: (kernel) => kernel.results.every((result) => outcomeOf(result) === "skip"),
};
// The search and the filter live in the address, so that a link keeps them.
const view = new URLSearchParams(location.hash.slice(1));

function prepare(kernel) {
  const found = [...kernel.results, ...Object.values(kernel.targets), { findings: kernel.others }];
  const numbers = new Set(found.flatMap((one) => one.findings ?? []));
  const said = [...numbers].map((n) => `${DATA.findings[n].label} ${DATA.findings[n].message}`);
  const facts = kernel.facts.map(([, value]) => value);
  kernel.text = [kernel.id, kernel.status, ...facts, ...said].join(" ").toLowerCase();
  kernel.failures = failuresOf(kernel);
}

function deviceCell(results) {
  const [failed, passed] = [results.filter(hasFailed).length, countOf(results, "pass")];
  if (failed) return badge("fail", `${number(failed)} of ${number(results.length)} fail`);
  const skipped = results.find((result) => result.verdict === "skip");
  const known = results.filter((result) => result.xfail);
  if (known.length) return badge("xfail", `${number(known.length)} of ${number(results.length)} xfail`, known[0].reason);
  const reason = skipped?.reason ?? "";
  if (passed) return badge("pass", `${number(passed)}${skipped ? ` of ${number(results.length)}` : ""} pass`, reason);
  return skipped && badge("skip", "skip", reason);
}

function kernelRow(kernel) {
  const targets = DATA.targets.map((name) => kernel.targets[name]);
  const groups = [
    targets.map((built) => built && badge(built.state, built.state, built.note)),
    DATA.devices.map(({ name }) => deviceCell(kernel.results.filter((result) => result.device === name))),
  ];
  const opener = html("button.id", { type: "button", "aria-expanded": false }, kernel.id);
  let detail = null;
  function toggle() {
    if (detail) detail.hidden = !detail.hidden;
    else row.after((detail = html("tr.detail", html("td", { colspan: row.cells.length }, kernelView(kernel)))));
    opener.setAttribute("aria-expanded", !detail.hidden);
  }
  const row = html(
    "tr.kernel",
    { click: toggle },
    html("td", opener),
    html("td.quiet", kernel.status),
    groups.map((cells) => cells.map((cell, i) => html(i ? "td" : "td.first", cell))),
  );
  return row;
}

function caseRow(result) {
  const reason = [result.reason, result.printed && folded("Printed", () => html("pre", result.printed))];
  const texts = [result.device, html("code", result.case), result.seed, html("code", result.ran), reason];
  return html("tr", [badge(outcomeOf(result)), ...texts].map((cell) => html("td", cell)));
}

function kernelView(kernel) {
  const built = Object.entries(kernel.targets).filter(([name]) => DATA.targets.includes(name));
  const facts = [...kernel.facts, ...built.map(([name, { state, note }]) => [name, note ? `${state}: ${note}` : state])];
  const warnings = built.flatMap(([, { state, findings }]) => (state === "fail" ? [] : (findings ?? [])));
  warnings.push(...kernel.results.flatMap((result) => (hasFailed(result) ? [] : (result.findings ?? []))).filter((n) => DATA.findings[n].label === "warning"));
  const head = html("thead", html("tr", ["", "device", "case", "seed", "what ran", ""].map((name) => html("th", name))));
  const cases = html("tbody");
  return [
    html("dl", facts.map(([name, value]) => [html("dt", name), html("dd", value)])),
    findingsView([...new Set(warnings)]),
    kernel.failures.map(failureCard),
    kernel.results.length > 0 && [html("table", head, cases), paged(cases, kernel.results, 20, caseRow)],
  ];
}

function matrix(kernels) {
  const groups = [["Target", DATA.targets], ["Device", DATA.devices.map((device) => device.name)]];
  const head = html(
    "thead",
    html("tr", html("th", { colspan: 2 }), groups.map(([title, names]) => names.length > 0 && html("th.first", { colspan: names.length }, title))),
    html("tr", html("th", "id"), html("th", "status"), groups.map(([, names]) => names.map((name, i) => html(i ? "th" : "th.first", name)))),
  );
  const body = html("tbody");
  return [html("div.card.matrix", html("table", head, body)), paged(body, kernels, 100, kernelRow)];
}

function cards(items, step, draw) {
  const list = html("div");
  return [list, paged(list, items, step, draw)];
}

function section(id, title, count, draw) {
  byId(id).replaceChildren();
  if (!count) return;
  fill(byId(id), {}, [html("h2", title, " ", html("span.quiet", number(count))), draw()]);
  byId("jumps").append(html("button", { type: "button", click: () => byId(id).scrollIntoView() }, title));
}

function draw() {
  const words = (view.get("search") ?? "").toLowerCase().split(/\s+/);
  const filter = Object.hasOwn(FILTERS, view.get("show")) ? view.get("show") : "all";
  const kernels = DATA.kernels.filter((k) => FILTERS[filter](k) && words.every((word) => k.text.includes(word)));
  const failures = kernels.flatMap((kernel) => kernel.failures);
  const charts = chartsOf(kernels);
  for (const button of byId("filters").children) button.setAttribute("aria-pressed", button.value === filter);
  byId("jumps").replaceChildren();
  section("findings", "Failures", failures.length, () => cards(failures, 3, failureCard));
  section("benchmarks", "Benchmarks", charts.length, () => [
    html("p.quiet", "Longer is faster. The thin line is the spread, and the dashed one the device's measured ceiling."),
    cards(charts, 10, barChart),
  ]);
  const { title, about, files } = DATA.listings;
  const listings = files.filter(({ file }) => words.every((word) => file.toLowerCase().includes(word)));
  section("listings", title, listings.length, () => [
    html("p.quiet", about),
    cards(listings, 20, (listing) => listingCard(listing, listing === listings[0])),
  ]);
  section("kernels", "Kernels", kernels.length, () => matrix(kernels));
  if (!kernels.length) byId("kernels").append(html("p.quiet", "No kernel matches."));
}

function choose(key, value) {
  view.set(key, value);
  draw();
  history.replaceState(null, "", `#${view}`);
}

function drawHeader() {
  const results = DATA.kernels.flatMap((kernel) => kernel.results);
  const failing = DATA.kernels.filter(FILTERS.failed).length;
  const words = { pass: "passed", fail: "failed", error: "gave an error", skip: "skipped", xfail: "failed as known" };
  document.title = byId("title").textContent = DATA.title;
  fill(byId("tally"), {}, [
    failing ? badge("fail", `${number(failing)} of ${counted(DATA.kernels.length, "kernel")} failed`) : badge("plain", counted(DATA.kernels.length, "kernel")),
    Object.entries(words).map(([verdict, word]) => {
      const count = countOf(results, verdict);
      return count > 0 && badge(verdict, `${counted(count, "case")} ${word}`);
    }),
  ]);
  fill(byId("devices"), {}, DATA.devices.map(({ name, about }) => about && html("span", [html("b", name), " ", about])));
  byId("version").textContent = `slangkit ${DATA.version}`;
}

function wireControls() {
  const search = byId("search");
  search.value = view.get("search") ?? "";
  search.addEventListener("input", () => choose("search", search.value));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  for (const value of Object.keys(FILTERS)) {
    byId("filters").append(html("button", { type: "button", value, click: () => choose("show", value) }, value));
  }
  byId("theme").addEventListener("click", () => {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
  });
}

DATA.kernels.forEach(prepare);
drawHeader();
wireControls();
draw();
